"""Files and folders, whether local, on a store that fsspec knows, compressed or piped."""
