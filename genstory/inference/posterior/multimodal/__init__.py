"""Parts of a posterior that one run of NUTS would miss or misjudge."""
