"""`clean`: a corpus without its duplicates, and without the documents that hold a benchmark's items."""
