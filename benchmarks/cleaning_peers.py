"""What `clean` is compared with.

Each writes the rows that it keeps. datatrove and semhash run at their
defaults on all cores.
"""

import json
import os
import sys
from pathlib import Path


def _rows(path: Path) -> list[dict]:
    return [json.loads(line) for file in sorted(path.glob("*.jsonl")) for line in file.open(encoding="utf-8")]


def _datatrove(corpus: Path, out: Path, *steps: object) -> None:
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    _stage(out, JsonlReader(str(corpus)), *steps, JsonlWriter(str(out / "kept"), compression=None))


def _stage(out: Path, *steps: object, tasks: int = 0) -> None:
    from datatrove.executor import LocalPipelineExecutor

    logs, cores = out / "logs" / type(steps[-1]).__name__, os.cpu_count()
    LocalPipelineExecutor(list(steps), tasks or cores, cores, logging_dir=str(logs)).run()


def minhash(corpus: Path, out: Path) -> None:
    from datatrove.pipeline import dedup
    from datatrove.pipeline.readers import JsonlReader

    signatures, buckets, removed = (str(out / name) for name in ("signatures", "buckets", "ids"))
    _stage(out, JsonlReader(str(corpus)), dedup.MinhashDedupSignature(signatures))
    _stage(out, dedup.MinhashDedupBuckets(signatures, buckets), tasks=dedup.MinhashConfig().num_buckets)
    _stage(out, dedup.MinhashDedupCluster(buckets, removed), tasks=1)
    _datatrove(corpus, out, dedup.MinhashDedupFilter(removed))


def rensa(corpus: Path, out: Path) -> None:
    """MinHash of word 5-grams in a plain loop. The planted twins have a Jaccard similarity of about 0.63."""
    from rensa import RMinHash, RMinHashLSH

    index = RMinHashLSH(threshold=0.5, num_perm=128, num_bands=32)
    (out / "kept").mkdir(parents=True)
    lines = (line for file in sorted(corpus.glob("*.jsonl")) for line in file.open(encoding="utf-8"))
    with (out / "kept" / "all.jsonl").open("w", encoding="utf-8") as kept:
        for number, line in enumerate(lines):
            words = json.loads(line)["text"].lower().split()
            signature = RMinHash(128, 0)
            signature.update(list(map(" ".join, zip(*(words[start:] for start in range(5)), strict=False))))
            if not index.query(signature):
                index.insert(number, signature)
                kept.write(line)


def ngrams(corpus: Path, out: Path, items: Path) -> None:
    """Its indexer reads only lighteval's tasks, so the same hashes are made here."""
    import numpy as np
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
    from datatrove.utils import text
    from datatrove.utils.hashing import create_hash_func
    from datatrove.utils.word_tokenizers import load_word_tokenizer

    config, tokenizer = NGramsDecontConfig(), load_word_tokenizer("en")
    hashed = create_hash_func(config.hash_config)
    words = (
        tokenizer.word_tokenize(text.simplify_text(row["text"], config.norm_config)) for row in _rows(items)
    )
    hashes = {hashed(" ".join(gram)) for own in words for gram in text.ngrams(own, config.n_grams)}
    (out / "index").mkdir(parents=True)
    np.array(list(hashes), config.hash_config.np_descr).tofile(out / "index" / "items.index.hashes")
    _datatrove(corpus, out, NGramsDecontFilter(str(out / "index"), config))


def semhash(corpus: Path, out: Path, items: Path | None = None) -> None:
    """SEMHASH_MODEL may name the folder of another model than its own."""
    from model2vec import StaticModel
    from semhash import SemHash

    rows, folder = _rows(corpus), os.environ.get("SEMHASH_MODEL")
    known = SemHash.from_records(
        _rows(items) if items else rows,
        columns=["text"],
        model=folder and StaticModel.from_pretrained(folder),
    )
    kept = (known.deduplicate(rows) if items else known.self_deduplicate()).selected
    (out / "kept").mkdir(parents=True)
    (out / "kept" / "all.jsonl").write_text("".join(json.dumps(row) + "\n" for row in kept))


if __name__ == "__main__":
    {each.__name__: each for each in (minhash, rensa, ngrams, semhash)}[sys.argv[1]](*map(Path, sys.argv[2:]))
