"""Pure passes over the bound model that prepare it for one answer."""
