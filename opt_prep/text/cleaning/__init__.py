"""Passes that find what hides a text's words: markup, invisible characters, broken words and look-alikes.

Each lists its edits. The scanners read the edited copy, and their spans are mapped back to the text as given.
"""
