"""Labelled tables of probabilities."""
