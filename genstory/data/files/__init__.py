"""File formats, each read into a table."""
