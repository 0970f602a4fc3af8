"""What a closed form is made of."""
