"""Predictions, scores and simulations for new rows."""
