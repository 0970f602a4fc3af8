"""Builds the manual in docs/ into a site. Run it with `make docs`."""
