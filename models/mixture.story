# Two groups that nobody labelled. Each penguin's class z is summed out of the likelihood, and
# ordering the means says which class is which.

weights ~ Dirichlet([2, 2])
mu ~ Normal(200, 30)
ordered(mu)
sigma ~ HalfNormal(15)
z ~ Categorical(weights)
flipper_length ~ Normal(mu[z], sigma)
