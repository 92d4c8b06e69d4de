"""Tables and corpora to batches of pairs."""
