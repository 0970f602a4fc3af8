# Logistic regression on grouped counts, with the dose that kills half the beetles defined from
# it.

a ~ Normal(0, 5)
b ~ Normal(0, 50)
logit(p) = a + b*(log_dose - 1.8)
killed ~ Binomial(beetles, p)
median_log_dose = 1.8 - a/b
