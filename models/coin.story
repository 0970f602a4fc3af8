# A coin of unknown bias. Three heads in five flips give an MLE of 0.6; the prior pulls the MAP
# and the posterior, Beta(5, 4), towards one half.

theta ~ Beta(2, 2)
x ~ Bernoulli(theta)
