"""What is done with a whole collection of documents: common text, the index, and mining."""
