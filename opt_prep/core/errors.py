"""The errors that opt-prep raises on purpose. Their messages are written for the user."""

from opt_prep.core.printable import without_password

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
