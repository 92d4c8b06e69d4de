"""Sentences to similarities."""
