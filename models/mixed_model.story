# An intercept and a trend for each firm, drawn from common distributions. The likelihood
# integrates both out.

level ~ Normal(4, 3)
growth ~ Normal(0, 1)
level_sd, growth_sd, sigma ~ HalfNormal(2)
a[firm] ~ Normal(level, level_sd)
b[firm] ~ Normal(growth, growth_sd)
log(invest) ~ Normal(a[firm] + b[firm]*(year - 1945)/10, sigma)
