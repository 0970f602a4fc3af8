"""A density that is written as a formula, to a family."""
