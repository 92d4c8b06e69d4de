"""What a command does before it imports torch."""

import os
import sys

from opt_prep.core.extras import require


def prepare_training(*more_modules: str) -> None:
    """Report a missing extra at once, and keep the hub's progress bars out of log files."""
    require("train", "torch", "transformers", "accelerate", *more_modules)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
