"""Documents that stand outside any pair: files of text, and tables of ids and texts."""
