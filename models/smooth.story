# A smooth curve of unknown form. The Nile's flow at Aswan drifts over a century, and the data
# say how much the spline may bend.

tau, sigma ~ HalfNormal(300)
level ~ Normal(1000, 300)
g ~ Spline(sd=tau)
volume ~ Normal(level + g(year), sigma)
