"""The `opt-prep` program."""
