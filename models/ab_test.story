# Two rates and how they compare. In the 1954 trial of Salk's polio vaccine, efficacy is the
# share of cases that the vaccine prevents.

risk[arm] ~ Beta(1, 1)
cases ~ Binomial(children, risk[arm])
efficacy = 1 - risk["vaccine"]/risk["placebo"]
