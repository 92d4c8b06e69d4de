"""What a user would write in place of `opt-prep mine --candidates`: each source's best 50 targets."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

TOP = 50
Lists = Iterable[Iterable[int]]


def tfidf(sources: list[str], targets: list[str]) -> Lists:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(
        ngram_range=(2, 2), stop_words="english", sublinear_tf=True, dtype=np.float32
    )
    index = vectorizer.fit_transform(targets)
    return np.argpartition(-(vectorizer.transform(sources) @ index.T).toarray(), TOP)[:, :TOP]


def bm25(sources: list[str], targets: list[str]) -> Lists:
    import bm25s
    import Stemmer

    def words(texts: list[str]) -> object:
        return bm25s.tokenize(texts, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)

    index = bm25s.BM25()
    index.index(words(targets), show_progress=False)
    return index.retrieve(words(sources), k=TOP, show_progress=False, n_threads=-1).documents


def minhash(sources: list[str], targets: list[str]) -> Lists:
    """Every pair's signatures are compared, which finds more than banding would."""
    from datasketch import MinHash

    def signatures(texts: list[str]) -> np.ndarray:
        words = (re.findall(r"\w+", text.lower()) for text in texts)
        shingles = ({" ".join(own[at : at + 3]).encode() for at in range(len(own))} for own in words)
        return np.array([each.hashvalues for each in MinHash.generator(shingles, num_perm=128)])

    index = signatures(targets)
    return [np.argpartition(-(index == each).sum(axis=1), TOP)[:TOP] for each in signatures(sources)]


PEERS = {"scikit-learn": tfidf, "bm25s": bm25, "datasketch": minhash}

if __name__ == "__main__":
    name, *folders, out = sys.argv[1:]
    source_files, target_files = (sorted(Path(folder).iterdir()) for folder in folders)
    found = PEERS[name](
        *([path.read_text("utf-8") for path in paths] for paths in (source_files, target_files))
    )
    lines = (
        f"{source},{target_files[number]}\n"
        for source, own in zip(source_files, found, strict=True)
        for number in own
    )
    Path(out).write_text("source_id,target_id\n" + "".join(lines))
