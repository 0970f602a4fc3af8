# A generative classifier. The species is drawn first and each measurement given the species, so
# prediction runs Bayes' rule backwards.

p ~ Dirichlet(1)
species ~ Categorical(p)
bill_mean[species] ~ Normal(45, 10)
flipper_mean[species] ~ Normal(200, 30)
bill_sd, flipper_sd ~ HalfNormal(10)
bill_length ~ Normal(bill_mean[species], bill_sd)
flipper_length ~ Normal(flipper_mean[species], flipper_sd)
