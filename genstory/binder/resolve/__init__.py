"""Name resolution: what each name in a story is."""
