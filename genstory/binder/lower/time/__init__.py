"""Lowering of what unfolds: timelines, recursions, first rows and differential equations."""
