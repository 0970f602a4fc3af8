"""The mathematics of curves: kernels, spline bases and neighbourhoods."""
