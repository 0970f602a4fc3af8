# The features are drawn first, then the label given the features. The two steps share no
# parameter, so mu has a closed form while w and b do not. Of each Adélie penguin, x1 is its
# bill depth less 18 mm, x2 its mass less 3,700 g in units of 500 g, and y is 1 for a male.

mu ~ Normal(0, I)
w ~ Normal(0, I)
b ~ Normal(0, 10)
x ~ Normal(mu, I)
y ~ Bernoulli(sigmoid(w·x + b))
