"""The public functions, one module for each command. What is heavy is imported only when they run."""

# Pickles that release 0.1 wrote look for these here.
from opt_prep.api.selection import Alignment, Selection, Span  # noqa: F401
