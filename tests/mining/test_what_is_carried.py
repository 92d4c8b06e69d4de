import json

import opt_prep
from tests.mining.support import NOTICE, rows_of, write_documents
from tests.prose import Writer


def test_labelled_sentences_go_with_their_positive_pairs(tmp_path):
    writer = Writer()
    records = [
        {"source": writer.text(5), "target": writer.text(5), "source_gold": [n % 5], "id": n}
        for n in range(20)
    ]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, records)))
    opt_prep.pairs(tmp_path / "pairs.jsonl", out=tmp_path / "set")
    opt_prep.select_files(tmp_path / "set", out=tmp_path / "shards")
    rows = rows_of(tmp_path / "shards")
    assert {row["id"]: row["source_gold"] for row in rows if row["label"]} == {
        str(n): [n % 5] for n in range(20)
    }
    assert not any(row["source_gold"] for row in rows if not row["label"])


def test_two_pages_that_share_only_a_banner_are_no_positive(tmp_path):
    writer = Writer(vocabulary=200_000)
    copied = [writer.text(4) for _ in range(10)]
    texts = [f"{writer.text(9)} {each} {writer.text(9)}" for each in copied * 2]
    texts += [f"{NOTICE}\n\n{writer.text(20)}" for _ in range(3)]
    write_documents(tmp_path / "pages", dict(enumerate(texts)))
    opt_prep.mine(tmp_path / "pages", out=tmp_path / "found")
    made = opt_prep.pairs(tmp_path / "found", out=tmp_path / "set", splits="100,0,0")
    assert (made.read, made.banners, made.splits["train"]["positive"]) == (13, 3, 10)
