"""Refusals of stories that are likely to be mistakes."""
