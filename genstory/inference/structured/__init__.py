"""The maximum over many parameters, found and verified with no dense Hessian."""
