"""The numerical answers held against the closed forms, and sampler diagnostics."""
