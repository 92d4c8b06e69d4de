"""Documents that stand outside any pair: one store for files, tables and indexes."""
