"""A model or a plan as a PyMC model."""
