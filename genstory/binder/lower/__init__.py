"""Lowering: a story's tree to expressions of the algebra."""
