"""Labelled sets made from positive pairs: negatives, and splits that share no document."""
