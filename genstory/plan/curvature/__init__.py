"""The Hessian of an expression in the form that its structure gives it."""
