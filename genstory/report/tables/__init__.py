"""Results as text, LaTeX and HTML."""
