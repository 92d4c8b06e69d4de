from tests.training.conftest import *  # noqa: F403
