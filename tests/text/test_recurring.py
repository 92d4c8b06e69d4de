import random

import pyarrow as pa
import pytest

import opt_prep
from opt_prep.base.resources import Recent
from opt_prep.base.settings import Settings
from opt_prep.text import scanner
from tests.prose import Writer

FOOTER = "This page was printed from the archive of the society and may not be sold."


@pytest.mark.parametrize("room", [30_000, 1 << 20])
@pytest.mark.parametrize("ignores", [False, True])
def test_rows_do_not_depend_on_what_was_split_before(monkeypatch, tmp_path, room, ignores):
    writer, rng = Writer(), random.Random(0)
    shared = writer.text(4)
    texts = [
        f"{writer.text(20)} <b>Zoë</b> ea\u200bts. {shared * (n % 2)} {FOOTER * (n % 3 == 0)}"
        for n in range(9)
    ]
    texts += ["", FOOTER]
    (tmp_path / "common.txt").write_text(FOOTER)
    options = {"passages": True, "ignore": tmp_path / "common.txt" if ignores else ()}
    tables = [{side: rng.choices(texts, k=12) for side in ("source", "target")} for _ in range(4)]
    monkeypatch.setattr(scanner, "_LEAST_MEAN_BYTES", 1 << 40)
    expected = [opt_prep.select_table(each, **options) for each in tables]
    monkeypatch.setattr(scanner, "_LEAST_MEAN_BYTES", 0)
    monkeypatch.setattr(scanner, "_documents", held := Recent(room))
    assert [opt_prep.select_table(each, **options) for each in tables] == expected
    assert 0 < held._bytes <= room


def test_a_language_gets_its_large_memo_only_after_much_text_and_the_words_stay():
    english = scanner.Scanner(Settings())
    short = pa.array(["Owls hunted the mice at night."])
    before = english.scan(short, "source").words.ids
    assert english.lexicon().memo.nbytes < 1 << 20
    english.scan(pa.array(["Bees dance all day long. " * 50_000]), "source")
    assert english.lexicon().memo.nbytes == 16 << 20
    assert english.scan(short, "source").words.ids.tolist() == before.tolist()
