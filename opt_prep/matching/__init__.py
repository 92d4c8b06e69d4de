"""Kept sentences, passages and links, from a similarity."""
