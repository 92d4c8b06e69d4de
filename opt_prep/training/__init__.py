"""Matchers that learn from shards, and experiments with them. They need the `train` extra."""
