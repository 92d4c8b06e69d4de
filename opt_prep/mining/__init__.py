"""From a pile of documents to the pairs that share text."""
