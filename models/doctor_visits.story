# Counts that vary more than a Poisson allows. The smaller alpha is, the more people differ in
# ways that the inputs miss.

a, b, c ~ Normal(0, 1)
alpha ~ Gamma(2, 1)
log(mu) = a + b*standardize(illness) + c*limited
visits ~ NegativeBinomial(mu, alpha)
