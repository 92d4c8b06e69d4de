"""What all commands share: keywords, flags, messages, progress and signals."""
