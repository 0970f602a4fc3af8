# An epidemic by differential equations. One case starts it among 1,000 people. The counts of the
# sick are simulated, with beta = 0.9 and gamma = 0.3.

beta, gamma ~ LogNormal(-0.5, 1)
dS/dt = -beta*S*I/1000
dI/dt = beta*S*I/1000 - gamma*I
S(0) = 999
I(0) = 1
sick ~ Poisson(I(day))
R0 = beta/gamma
