"""The MLE, the MAP and the posterior."""
