"""Measuring and showing what a run has found."""
