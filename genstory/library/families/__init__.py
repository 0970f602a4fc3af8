"""One record for each family of distributions."""
