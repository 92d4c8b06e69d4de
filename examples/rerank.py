"""Rank long documents for a query with a cross-encoder. Needs `pip install sentence-transformers`.

python examples/rerank.py "QUERY" FILE...
"""

import sys
from pathlib import Path

from sentence_transformers import CrossEncoder

import opt_prep

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
WINDOW = 256


def main(query: str, paths: list[str]) -> None:
    model = CrossEncoder(MODEL, max_length=WINDOW)
    texts = []
    for path in paths:
        document = Path(path).read_text("utf-8")
        # This model learned from short passages, and overlooks an answer that follows much other text.
        texts.append(opt_prep.compress(query, document, max_tokens=WINDOW, tokenizer=MODEL, k=3).text)
    for hit in model.rank(query, texts):
        print(f"{hit['score']:.2f}\t{paths[hit['corpus_id']]}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
