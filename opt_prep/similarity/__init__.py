"""Sentences to similarities: by words, by runs of letters and by vectors. `interface` is what they share."""
