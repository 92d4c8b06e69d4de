"""How to start another Python that imports what this one does."""

import os
import sys


def python_command(module: str, function: str) -> list[str]:
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {function}; {function}()"
    return [sys.executable, "-c", start, *map(os.path.abspath, sys.path)]
