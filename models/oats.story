# A split-plot trial, with effects that sum to zero. Each block has a plot for each variety, and
# each plot has four doses of nitrogen.

block_sd, plot_sd, sigma ~ HalfNormal(20)
u[block] ~ Normal(0, block_sd)
v[block, variety] ~ Normal(0, plot_sd)
mu = base + gain*nitrogen + effect[variety] + u[block] + v[block, variety]
harvest ~ Normal(mu, sigma)
sum(effect) = 0
