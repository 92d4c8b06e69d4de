"""From the sentences of pairs to their rows."""
