"""The MLE and the MAP."""
