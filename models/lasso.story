# The lasso is a MAP under Laplace priors. The MAP puts the weight of urban at exactly zero,
# where neither the MLE nor the posterior mean lies.

x = [standardize(graduates), standardize(poverty), standardize(single), standardize(urban)]
w ~ Laplace(0, 0.1)
b ~ Normal(0, 10)
sigma ~ HalfNormal(3)
murder ~ Normal(w·x + b, sigma)
