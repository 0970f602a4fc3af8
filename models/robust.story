# Regression with heavy tails. A few of the plant's 21 days lie far from the rest, and a Student
# t lets them count for less.

x = [center(air_flow), center(water_temperature), center(acid)]
w ~ Normal(0, 5)
b ~ Normal(0, 50)
sigma ~ HalfNormal(10)
stack_loss ~ StudentT(4, w·x + b, sigma)
