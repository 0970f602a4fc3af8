"""Lower Gaussian processes, splines, fixed bases and spatial effects."""
