"""Carrying out a run, storing it as shards, and reading its results."""
