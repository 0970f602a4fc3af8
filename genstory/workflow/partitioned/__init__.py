"""Stories fitted to partitions that are read again at every step of a search."""
