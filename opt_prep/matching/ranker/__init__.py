"""A small linear model that ranks sentences anew. `opt-prep fit` makes one."""
