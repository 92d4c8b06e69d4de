"""What a worker process does. See `workers`."""

import contextlib
import faulthandler
import importlib
import os
import pickle
import signal
import sys

from opt_prep.core.errors import OptPrepError
from opt_prep.documents.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits

_MEMORY_BYTES = 4 << 30


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    # Whatever a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    answers.write(b"!")
    answers.flush()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        kind, data, limits = pickle.load(sys.stdin.buffer)
        # This watchdog needs no GIL, so it also ends a loop inside a library, even when the parent is gone.
        faulthandler.dump_traceback_later(limits.seconds, exit=True)
        answer = _answer(kind, data, limits)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


def _answer(kind: str, data: bytes, limits: ExtractionLimits) -> DocumentText | Exception:
    try:
        return importlib.import_module(f"{__package__}.{kind}").extract(data, limits)
    except ExtractionError as error:
        return error
    except ImportError as error:
        return OptPrepError(f"cannot extract {kind} files: {error}. Install opt-prep again")
    except MemoryError:
        return ExtractionError(f"needs more than {_MEMORY_BYTES >> 30} GB to extract")
    except Exception as error:  # zipfile, zlib, lxml and PDFium share no narrower base
        return ExtractionError(f"is damaged ({str(error)[:200] or type(error).__name__})")
