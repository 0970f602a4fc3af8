# Partial pooling. The MLE of the spread between schools is zero, on the boundary, while the
# posterior leaves room for real differences.

mu ~ Normal(0, 10)
tau ~ HalfCauchy(5)
theta[school] ~ Normal(mu, tau)
effect ~ Normal(theta[school], se)
