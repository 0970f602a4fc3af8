"""A density and its gradient as machine code, which chains run without the GIL."""
