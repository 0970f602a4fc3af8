# A discrete parameter. The Nile's flow at Aswan fell once, and the last year of the high flow
# is unknown.

last_year ~ DiscreteUniform(1875, 1965)
before, after ~ Normal(1000, 300)
sigma ~ HalfNormal(300)
volume ~ Normal(where(year <= last_year, before, after), sigma)
