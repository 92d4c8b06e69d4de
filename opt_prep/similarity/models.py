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


def model_file(name: str, file: str, revision: str | None = None) -> Path:
    """Downloads it on first use, with a progress bar."""
    if Path(name).is_dir():
        if (path := min(Path(name).rglob(file), key=lambda each: len(each.parts), default=None)) is None:
            raise OptPrepError(f"--encoder {name} has no {file}; save the model with sentence-transformers")
        return path
    require("meaning", "huggingface_hub")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, file, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The hub and its HTTP client each raise their own.
        raise unloadable(name, error) from None


def unloadable(name: str, error: Exception) -> OptPrepError:
    cause = str(error).partition("\n")[0]
    return OptPrepError(
        f"--encoder {name} is not a model name or folder that loads: {cause} "
        "Without a network, download the model elsewhere, and give its folder as --encoder."
    )
