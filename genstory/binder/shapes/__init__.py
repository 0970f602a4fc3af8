"""Shape inference: which axes each name has."""
