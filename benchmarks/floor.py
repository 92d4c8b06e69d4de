"""The floor: Arrow reads the file, and writes a share of its rows as Parquet.

Usage: python -m benchmarks.floor PAIRS.csv OUT.parquet SHARE whole|stream
"""

import sys

import pyarrow.csv as pc
import pyarrow.parquet as pq


def main(path: str, out: str, share: str, mode: str) -> None:
    options = (
        pc.ReadOptions(column_names=["label", "source", "target"], block_size=8 << 20),
        pc.ParseOptions(newlines_in_values=True),
    )
    reader = pc.open_csv(path, *options) if mode == "stream" else pc.read_csv(path, *options).to_reader()
    with pq.ParquetWriter(out, reader.schema, use_dictionary=False, write_statistics=False) as writer:
        for batch in reader:
            writer.write_batch(batch[: round(float(share) * len(batch))])


if __name__ == "__main__":
    main(*sys.argv[1:])
