"""A model's files, from a folder or from the Hugging Face hub, at one revision."""

import functools
import hashlib
from pathlib import Path

from opt_prep.core.digests import digest
from opt_prep.core.errors import OptPrepError
from opt_prep.core.extras import require


@functools.lru_cache(maxsize=8)
def revision_of(name: str) -> str:
    """The commit on the hub, which stays the one in the cache; or a hash of a folder's files."""
    if not Path(name).is_dir():
        return model_file(name, "config.json").parent.name
    hashes = []
    for path in sorted(
        path for path in Path(name).rglob("*") if path.suffix in (".json", ".safetensors", ".bin")
    ):
        with path.open("rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(hashes)[:40]


def is_downloaded(name: str) -> bool:
    """Whether the revision of a model on the hub is known without the network."""
    require("meaning", "huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "config.json"), str)


def model_file(name: str, file: str, revision: str | None = None) -> Path:
    """In a folder, it may lie at any depth."""
    path = optional_file(name, file, revision)
    if path is None and Path(name).is_dir():
        path = min(Path(name).rglob(file), key=lambda inner: len(inner.parts), default=None)
    if path is None:
        raise OptPrepError(f"--encoder {name} has no {file}; save the model with sentence-transformers")
    return path


def optional_file(name: str, file: str, revision: str | None) -> Path | None:
    """None if the model has no such file. One on the hub is downloaded on first use, with a progress bar."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    require("meaning", "huggingface_hub")
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, file, revision=revision)
        if cached is None:
            cached = hf_hub_download(name, file, revision=revision)
    except Exception as error:  # The hub and its HTTP client each raise their own.
        is_absent = isinstance(error, errors.EntryNotFoundError)
        if is_absent and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        raise unloadable(name, error) from None
    # The cache also remembers that a file does not exist.
    return Path(cached) if isinstance(cached, str) else None


def unloadable(name: str, error: Exception) -> OptPrepError:
    cause = str(error).partition("\n")[0]
    if Path(name).is_dir():
        return OptPrepError(f"--encoder {name} is not a model that loads: {cause}")
    return OptPrepError(
        f"cannot get the model {name}: {cause} "
        "Without a network, download the model elsewhere, and give its folder as --encoder."
    )
