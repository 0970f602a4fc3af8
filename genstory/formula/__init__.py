"""A formula of R or Bambi, written out as a story."""
