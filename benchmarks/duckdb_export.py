"""What a user would write in place of `export`. It does not guard cells against running as formulas.

Usage: python -m benchmarks.duckdb_export SHARDS OUT.csv [TOP]
"""

import sys

import duckdb

_COLUMNS = "id, source_id, target_id, split, label, score, source_coverage, target_coverage, cosine"


def main(shards: str, out: str, top: str = "") -> None:
    rows = duckdb.read_parquet(f"{shards}/*/*.parquet").select(f"{_COLUMNS}, source_text, target_text")
    ordered = rows.order("score DESC")
    (ordered.limit(int(top)) if top else ordered).write_csv(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
