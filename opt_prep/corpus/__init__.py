"""Documents and pairs, from whatever the user names."""
