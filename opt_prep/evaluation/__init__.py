"""Metrics and reports: `evaluate`, `export` and `explain`."""
