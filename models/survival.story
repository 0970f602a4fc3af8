# Times that are censored. Patients still in remission when last seen tell us only that their
# time is longer.

shape ~ Gamma(2, 1)
a ~ Normal(2, 2)
b ~ Normal(0, 2)
weeks ~ Weibull(shape, exp(a + b*treated)) censored(right_if=in_remission)
hazard_ratio = exp(-b*shape)
