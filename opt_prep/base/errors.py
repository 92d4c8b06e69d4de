"""The errors that opt-prep raises on purpose. Their messages are written for the user."""

from importlib.util import find_spec

from opt_prep.base.messages import without_password

MORE_MEMORY = "give the job more memory or fewer --jobs"


class OptPrepError(Exception):
    """A run could not be completed. Each argument is a line of the message."""

    exit_code = 1

    def __init__(self, *lines: str) -> None:
        super().__init__(*map(without_password, lines))

    def __str__(self) -> str:
        return "\n".join(self.args)


class UsageError(OptPrepError, ValueError):
    """An option or argument is wrong."""

    exit_code = 2


class InputError(OptPrepError, ValueError):
    """The data is wrong or cannot be read."""


class PairError(InputError):
    """A pair of a batch cannot be processed. Halving the batch finds which."""


def require(extra: str, *modules: str) -> None:
    """Stop before any work starts when an extra's modules are not installed. Imports none of them."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise OptPrepError(
            f"this needs {', '.join(missing)}, from the '{extra}' extra. "
            f'In your clone of opt-prep, run: pip install ".[{extra}]"'
        )
