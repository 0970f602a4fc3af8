# Volatility that comes in spells. In this GARCH(1,1), the variance of a quarter's growth in US
# output follows from the last surprise and the last variance.

mu ~ Normal(0, 2)
w ~ HalfNormal(0.5)
a, b ~ Beta(2, 2)
v[1] = sd(growth)^2
v[t] = w + a*(growth[t-1] - mu)^2 + b*v[t-1]
growth[t] ~ Normal(mu, var=v[t])
persistence = a + b
