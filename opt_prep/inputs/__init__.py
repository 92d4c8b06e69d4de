"""Files and named datasets to batches of pairs."""
