"""What a finished run found, and the way back to its texts."""
