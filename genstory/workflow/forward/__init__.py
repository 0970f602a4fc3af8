"""Run a model forward, given what is known."""
