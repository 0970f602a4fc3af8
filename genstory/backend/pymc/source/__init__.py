"""A model as the source of a PyMC program, written without importing PyMC."""
