"""Transformers that read both documents of a pair as one sequence."""
