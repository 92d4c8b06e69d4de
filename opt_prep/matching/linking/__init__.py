"""Which sentences of two documents say the same. docs/passages.md describes the method."""
