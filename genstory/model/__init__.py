"""The bound model: all that the later stages know of a story and its data."""
