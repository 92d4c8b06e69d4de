"""One pair in detail, for the terminal or as a page."""
