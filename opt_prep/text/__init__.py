"""Texts to cleaned text, sentences and words."""
