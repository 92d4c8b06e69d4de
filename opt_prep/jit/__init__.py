"""How functions are compiled and cached, and the compiled helpers that all packages share."""
