"""The named datasets, and their downloads."""
