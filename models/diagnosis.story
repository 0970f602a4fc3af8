# Bayes' rule for a rare illness and two positive tests. The one unknown is discrete, so its
# exact posterior is a table.

ill ~ Bernoulli(0.01) once
positive ~ Bernoulli(where(ill, 0.95, 0.05))
