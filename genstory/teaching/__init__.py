"""The working of a lecture, derived from a story."""
