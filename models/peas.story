# Four categories and a Dirichlet prior. Mendel's theory puts the probabilities at 9:3:3:1.

p ~ Dirichlet(1)
kind ~ Categorical(p) weighted(plants)
