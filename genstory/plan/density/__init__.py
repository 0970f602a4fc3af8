"""The objective: a log density over unconstrained coordinates."""
