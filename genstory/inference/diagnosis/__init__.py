"""What kind of maximum a search has reached."""
