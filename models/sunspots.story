# An autoregression. Two lags are enough to give the solar cycle; the first two years are
# conditioned on.

a ~ Normal(0, 50)
phi1, phi2 ~ Normal(0, 1)
sigma ~ HalfNormal(30)
spots[t] ~ Normal(a + phi1*spots[t-1] + phi2*spots[t-2], sigma)
