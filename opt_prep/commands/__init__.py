"""One file for each command, with its function and its flags."""
