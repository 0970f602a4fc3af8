"""A story's tree rewritten as a plainer tree."""
