# Ridge regression is a MAP under Normal priors. Longley's inputs are nearly collinear, so the
# MLE is wild and the prior tames it.

x = [standardize(prices), standardize(gnp), standardize(population), standardize(year)]
w ~ Normal(0, 1)
b ~ Normal(65, 10)
sigma ~ HalfNormal(2)
employed/1000 ~ Normal(w·x + b, sigma)
