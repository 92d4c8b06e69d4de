from tests.mining.conftest import essays  # noqa: F401
