import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.corpus import pair_files
from tests.runs.support import make_pairs, rows_in, shards_in, write_lines


@pytest.fixture
def folder(tmp_path):
    """Files of no to three pairs, in four formats. `17.csv` has a blank row, and a bad second one."""
    pairs = iter(
        [
            {"source": each["source"], "target": each["target"], "n": n}
            for n, each in enumerate(make_pairs(90))
        ]
    )
    for number in range(44):
        own, path = [next(pairs) for _ in range(number % 4)], tmp_path / "in" / f"{number:02}"
        lines = write_lines(path.with_suffix(".jsonl"), own)
        if own and number % 3 == 1:
            pq.write_table(pa.Table.from_pylist(own), path.with_suffix(".parquet"))
            lines.unlink()
        elif own and number % 5 == 0:
            lists = (json.dumps(each | {"source": [each["source"]], "id": f"own{each['n']}"}) for each in own)
            path.with_suffix(".jsonl.gz").write_bytes(gzip.compress("\n".join(lists).encode()))
            lines.unlink()
    (tmp_path / "in" / "17.jsonl").unlink()
    (tmp_path / "in" / "17.csv").write_text("source,target,n\nOwls hunt.,Owls sleep.,1\n,,\na,b,c,d\n")
    return tmp_path / "in"


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_small_files_share_shards_and_give_the_same_rows(folder, tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(pair_files, "CHUNK_BYTES", chunk_bytes)
    options = {"on_error": "skip", "keep": "n", "shard_size": 25}
    out, apart = tmp_path / "out", tmp_path / "apart"
    opt_prep.select_files(folder, out=out, rank=0, world_size=2, **options)
    summary = opt_prep.select_files(folder, out=out, **options)
    assert (len(shards_in(out)), summary.rejected, summary.blank_rows) == (3, 1, 1)
    (listed,) = (json.loads(each.read_text()) for each in (out / ".opt-prep" / "rejects").iterdir())
    assert (listed["file"], listed["row"]) == (str(folder / "17.csv"), 2)
    with monkeypatch.context() as patched:
        patched.setattr(pair_files, "_FEWEST_FILES", 100)
        opt_prep.select_files(folder, out=apart, **options)
    assert rows_in(out) == rows_in(apart)
    for each in (out, apart):
        assert sum(len(pairs) for _, pairs in opt_prep.open_results(each).with_texts()) == summary.rows


def test_a_bad_row_names_its_file_and_a_changed_file_is_noticed(folder, tmp_path):
    with pytest.raises(opt_prep.InputError, match=r"17\.csv, row 2"):
        opt_prep.select_files(folder, out=tmp_path / "out")
    opt_prep.select_files(folder, out=tmp_path / "out", on_error="skip")
    (folder / "17.csv").write_text("source,target\nOwls hunt.,Owls sleep.\n")
    with pytest.raises(opt_prep.OptPrepError, match="and 43 more has changed"):
        opt_prep.select_files(folder, out=tmp_path / "out", on_error="skip")


_HEADER = "source,target\n"
_USUAL = {
    "a.csv": _HEADER + 'Owls hunt {n}.,"Owls, they say, sleep."\n',
    "b.csv": "1,Owls \x01hunt {n}.,Owls sleep.\r\n",
    "c.tsv": "source\ttarget\nOwls hunt {n}.\tOwls sleep.",
    "d.jsonl": '{{"source": "Owls hunt {n}.", "target": "Owls sleep."}}',
}
_ODD = {
    "a.csv": [
        _HEADER,
        _HEADER + ",\nOne.,Two.\n,\nThree.,Four.,Five.\nSix.,Sévèn.",
        _HEADER + 'One.,"Never closed.\n',
        _HEADER + 'A 5" disk.,"Two."\n',
        _HEADER + '"[""One.""]",Two.\n',
        _HEADER + "one.txt,two.txt\n",
        "target,source\nOne.,Two.\n",
        "source,target,label\nOne.,Two.,1\n",
        (_HEADER + "Le café est fermé.,Déjà l'été.\n").encode("cp1252"),
        (_HEADER + "One.,Two.\n").encode("utf-16"),
    ],
    "b.csv": ["0,One.,Two.\n7,Three.,Four.\n", '1, "One, two.", Three.\n', _HEADER + "One.,Two.\n"],
    "c.tsv": ['source\ttarget\n"One," she said.\tTwo.\n', 'source\ttarget\n"One ""a"" b."\tTwo.\n'],
    "d.jsonl": [
        '{"source": ["One."], "target": "Two."}\n{"target": "Three."}\n',
        '{"source": "One.", "target": "Two.", "label": 1}',
        '{"source": "One.",\n "target": "Two."}',
        '[{"source": "One.", "target": "Two."}]',
        '{"text1": "One.", "text2": "Two."}',
    ],
}


@pytest.mark.parametrize("name", _USUAL)
def test_bundled_files_give_what_each_gives_by_itself(name, tmp_path, monkeypatch):
    folder, odd = tmp_path / "in", dict(zip(range(3, 99, 4), _ODD[name], strict=False))
    folder.mkdir()
    for number in range(60):
        content = odd.get(number, _USUAL[name].format(n=number))
        (folder / f"{number:02}{name}").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
    for each in ("one", "two"):
        (folder / f"{each}.txt").write_text(f"This is document {each}.")

    def outcome(out):
        summary = opt_prep.select_files(folder, out=out, on_error="skip", shard_size=25)
        listed = (each.read_text().splitlines() for each in (out / ".opt-prep").glob("rejects/*"))
        counts = summary.rows, summary.rejected, summary.blank_rows
        return counts, rows_in(out), sorted(line for own in listed for line in own)

    together = outcome(tmp_path / "together")
    monkeypatch.setattr(pair_files, "_FEWEST_FILES", 100)
    assert together == outcome(tmp_path / "apart")
    assert len(shards_in(tmp_path / "together")) < len(shards_in(tmp_path / "apart"))
