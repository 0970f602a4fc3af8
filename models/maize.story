# A Normal with unknown mean and variance, under the conjugate prior. The gain is the height of
# a crossed plant less that of its self-fertilised pair, in eighths of an inch.

sigma^2 ~ InverseGamma(2, 1000)
mu ~ Normal(0, var=10*sigma^2)
gain ~ Normal(mu, sigma^2)
