# A Poisson rate from a table of frequencies. Each row says in how many corps-years so many
# Prussian soldiers died of a horse's kick.

rate ~ Gamma(2, 2)
deaths ~ Poisson(rate) weighted(corps_years)
