"""`verify`."""

from typing import TYPE_CHECKING

from opt_prep.core.options import PathName

if TYPE_CHECKING:
    from opt_prep.shards.verifying import Verification


def verify(shards: PathName) -> "Verification":
    """Check a shard folder's progress, row counts and checksums. It reads every shard, and changes nothing.

    The result has `sound` and `finished`, the `rows` of each split, the number `rejected`, and `problems`.
    """
    from opt_prep.shards.verifying import verify_shards

    return verify_shards(shards)
