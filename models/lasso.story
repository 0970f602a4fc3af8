# The lasso is a MAP under Laplace priors. Some weights of the MAP are exactly zero, where
# neither the MLE's nor the posterior means are.

x = [standardize(graduates), standardize(poverty), standardize(single), standardize(urban)]
w ~ Laplace(0, 0.1)
b ~ Normal(0, 10)
sigma ~ HalfNormal(3)
murder ~ Normal(w·x + b, sigma)
