"""Grids of select, train and evaluate, described in TOML recipes."""
