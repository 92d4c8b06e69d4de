"""The solvers: arrays in, arrays out, no knowledge of text."""
