"""Text to a tree with spans, and a tree back to text."""
