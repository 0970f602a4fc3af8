# Exponential durations, with a quantity defined from the rate. The MLE of the mean is one over
# the MLE of the rate; the posterior mean is not.

rate ~ Gamma(1, 30)
duration ~ Exponential(rate)
mean_days = 1/rate
