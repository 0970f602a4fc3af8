"""Files, frames and dicts to typed, labelled columns."""
