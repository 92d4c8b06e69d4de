"""Whether a labelled set can be trusted: its leaks, its conflicts and its shortcuts."""
