"""What inside a passage really matches: runs of equal words, and sentences that reword each other."""
