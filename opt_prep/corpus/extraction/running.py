"""Extraction in a worker, so that a file that hangs or crashes a library costs only its own row.

That also lets PDFium, which serves one thread in a process, use all cores.
"""

import importlib
import time

from opt_prep.base.errors import OptPrepError
from opt_prep.base.workers import MEMORY_BYTES, WorkerEndedError, call_in_worker
from opt_prep.corpus.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits


def extract_text(kind: str, data: bytes, limits: ExtractionLimits) -> DocumentText:
    """Have a worker extract one file. HTML and Markdown must be given in UTF-8."""
    started = time.monotonic()
    try:
        return call_in_worker(_extract, kind, data, limits, seconds=limits.seconds)
    except WorkerEndedError:
        if time.monotonic() - started >= limits.seconds:
            raise ExtractionError(
                f"took over {limits.seconds:,} s to extract; --max-extract-seconds raises that limit"
            ) from None
        raise ExtractionError("is damaged or too large: it crashed the extractor") from None


def _extract(kind: str, data: bytes, limits: ExtractionLimits) -> DocumentText:
    try:
        return importlib.import_module(f"{__package__}.{kind}").extract(data, limits)
    except ExtractionError:
        raise
    except ImportError as error:
        raise OptPrepError(f"cannot extract {kind} files: {error}. Install opt-prep again") from None
    except MemoryError:
        raise ExtractionError(f"needs more than {MEMORY_BYTES >> 30} GB to extract") from None
    except Exception as error:  # zipfile, zlib, lxml and PDFium share no narrower base
        raise ExtractionError(f"is damaged ({str(error)[:200] or type(error).__name__})") from None
