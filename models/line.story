# A straight line between logarithms. The slope is the elasticity of spending on food, and the
# likelihood is that of the spending itself, Jacobian included.

a ~ Normal(0, 5)
b ~ Normal(0, 2)
sigma ~ HalfNormal(1)
log(food) ~ Normal(a + b*log(income), sigma)
