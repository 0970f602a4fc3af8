# When the MLE does not exist. A line separates Gentoo penguins from the others without error,
# so the likelihood rises for ever; the MAP and the posterior are well behaved.

x = [bill_depth - 17, (flipper_length - 200)/10]
w ~ Normal(0, 2)
b ~ Normal(0, 5)
gentoo ~ Bernoulli(sigmoid(w·x + b))
