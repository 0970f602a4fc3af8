"""Typed, labelled columns, from whatever holds them in memory."""
