# A drug's concentration after a dose by mouth. It passes from the gut to the blood, and is
# cleared from there. The data are simulated, with ka = 1.2, ke = 0.15, V = 30 and sigma = 0.1.

ka ~ LogNormal(0, 1)
ke ~ LogNormal(-2, 1)
V ~ LogNormal(3, 1)
sigma ~ HalfNormal(0.5)
ke < ka    # or the two rates could change places
dgut/dt = -ka*gut
dblood/dt = ka*gut - ke*blood
gut(0) = dose
blood(0) = 0
concentration ~ LogNormal(log(blood(hours)/V), sigma)
half_life = log(2)/ke
