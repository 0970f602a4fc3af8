"""Large quadratic forms: how they are held, solved and inverted."""
