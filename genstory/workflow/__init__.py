"""Use a fit or a story: predict, simulate, compare, and study the estimators."""
