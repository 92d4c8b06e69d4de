"""The errors that opt-prep raises on purpose. Their messages are written for the user."""

MORE_MEMORY = "give the job more memory or fewer --jobs"


class OptPrepError(Exception):
    """A run could not be completed."""

    exit_code = 1


class UsageError(OptPrepError, ValueError):
    """An option or argument is wrong."""

    exit_code = 2


class InputError(OptPrepError, ValueError):
    """The data is wrong or cannot be read."""


class PairError(InputError):
    """A pair of a batch cannot be processed. Halving the batch finds which."""
