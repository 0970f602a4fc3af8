"""One record for each family and each function that a story can name."""
