"""Matchers that learn from shards, and the experiments that compare them.

Needs the `train` extra. Importing this package alone loads nothing heavy.
"""
