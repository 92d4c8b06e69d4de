"""Optional dependencies."""

from importlib.util import find_spec

from opt_prep.core.errors import OptPrepError


def require(extra: str, *modules: str) -> None:
    """Stop before any work starts when an extra's modules are not installed. Imports none of them."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise OptPrepError(
            f"this needs {', '.join(missing)}, from the '{extra}' extra. "
            f'In your clone of opt-prep, run: pip install ".[{extra}]"'
        )
