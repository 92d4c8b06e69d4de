"""The stretches of two documents that match. docs/passages.md describes the method."""
