"""Document files to the text that a reader sees. Each kind of file has a module with an `extract`."""
