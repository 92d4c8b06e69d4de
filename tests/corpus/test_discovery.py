import functools
import http.server
import os
import threading

import pytest

from opt_prep.base.errors import InputError, OptPrepError, UsageError

PAIR = [{"source": "a", "target": "b"}]
XML = """<document>
<feature name="%s" this_offset="5" this_length="4" source_offset="0" source_length="4"/>
</document>"""


def found_at(read, *inputs, **options):
    return [(source.name, source.split) for source in read(*inputs, **options).inputs]


def test_splits_come_from_file_and_folder_names(save, read):
    for name in ("d/pla_dev.csv", "d/test/part-1.jsonl", "d/pairsTrain.tsv"):
        save(name, PAIR)
    expected = [("pairsTrain.tsv", "train"), ("pla_dev.csv", "validation"), ("test/part-1.jsonl", "test")]
    assert found_at(read, "d") == expected
    assert found_at(read, "d/test") == found_at(read, "d/**/*.jsonl") == [("part-1.jsonl", "test")]
    assert found_at(read, save("latest_contest.csv", PAIR)) == [("latest_contest.csv", None)]


def test_split_names_files_and_chooses_among_a_folders_splits(save, read):
    for name in ("d/train.csv", "d/test.csv", "extra.csv"):
        save(name, PAIR)
    with pytest.raises(InputError, match=r"names a split, but extra\.csv does not"):
        read("d", "extra.csv")
    assert found_at(read, "d", "extra.csv", split="train") == [("train.csv", "train"), ("extra.csv", "train")]
    assert found_at(read, "d/test.csv", split="train") == [("test.csv", "train")]
    with pytest.raises(InputError, match="has no validation split"):
        read("d", split="validation")


def test_a_folder_gives_only_its_tables(save, read):
    for name in ("d/a.csv", "d/.b.csv", "d/~$a.csv", "d/_temporary/c.csv", "d/shards/train/part.parquet"):
        save(name, PAIR)
    for name in ("d/README.md", "d/shards/.opt-prep/run"):
        save(name, "")
    os.symlink(os.path.abspath("d"), "d/loop")
    assert found_at(read, "d") == [("a.csv", None)]


def test_input_format_takes_files_of_any_name(save, read):
    save("d/README.md", "Pairs.")
    save("d/part-0", "source\ttarget\na\tb\n")
    assert found_at(read, "d", input_format="tsv") == [("part-0", None)]


def test_ids_stay_distinct_for_files_of_one_name(save, read):
    assert read(save("d/x/a.csv", PAIR), save("d/y/a.csv", PAIR)).column("id") == ["x/a.csv:1", "y/a.csv:1"]


def test_a_name_that_looks_like_a_glob_or_is_not_utf8(save, read):
    assert read(save("a[1].csv", PAIR)).column("id") == ["a[1].csv:1"]
    assert read(save(os.fsdecode(b"\xe9.parquet"), PAIR)).column("id") == ["\\xe9.parquet:1"]


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        (["gone.csv"], InputError, "gone.csv does not exist"),
        (["*.csv"], InputError, "does not exist"),
        (["."], InputError, "no file in a known format"),
        (["nostore://a/b.csv"], OptPrepError, "nostore|needs fsspec"),
        (["-", "-"], UsageError, "only once"),
        ([], UsageError, "--dataset"),
    ],
)
def test_nothing_to_read(inputs, error, message, read):
    with pytest.raises(error, match=message):
        read(*inputs)


def test_a_saved_hugging_face_dataset(pairs, save, read):
    datasets = pytest.importorskip("datasets")

    splits = {"train": datasets.Dataset.from_list(pairs), "validation": datasets.Dataset.from_list(pairs[:1])}
    datasets.DatasetDict(splits).save_to_disk("saved")
    save("saved/train/cache-0123.arrow", pairs)
    found = read("saved")
    assert (found.pairs, found.column("split")) == (pairs + pairs[:1], ["train"] * 3 + ["validation"])
    assert read("saved/validation").column("split") == ["validation"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_web_server_without_ranges(suffix, pairs, save, read, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            found = read(f"{url}/{save(f'dev.{suffix}', pairs)}?download=1")
            assert (found.pairs, found.inputs[0].split) == (pairs, "validation")
            assert found.inputs[0].fingerprint()
            with pytest.raises(InputError, match="does not exist"):
                read(f"{url}/gone.csv")
        finally:
            server.shutdown()


def test_a_pan_corpus(save, read):
    save("data/pan13/train/pairs", "s1.txt r1.txt\ns1.txt r2.txt\ns1.txt r3.txt\n\nalone.txt\n")
    contents = {"susp/s1.txt": "Één. Two.", "src/r1.txt": "Two.", "src/r2.txt": "Six."}
    contents |= {
        f"05-x/s1-r{n}.xml": XML % name for n, name in enumerate(["plagiarism", "about", "about"], 1)
    }
    for name, content in contents.items():
        save(f"data/pan13/train/{name}", content)
    found = read(dataset="pan13", data_dir="data")
    assert (found.column("id"), found.column("label")) == (["s1-r1", "s1-r2"], [1, 0])
    assert found.column("source_gold_spans") == [[{"start": 5, "end": 9}], []]
    assert "r3.txt does not exist" in found.rejects[2]
    assert "one suspicious file and one source file" in found.rejects[3]
    assert read("data/pan13/train").rows == found.rows
    before = found.inputs[0].fingerprint()
    save("data/pan13/train/src/r1.txt", "Other.")
    assert found.inputs[0].fingerprint() != before


def test_a_cda_dataset_is_found_at_any_depth(save, read):
    for split in ("train", "dev", "test"):
        save(f"data/some/where/{split}_cite.csv", f"1,{split},b\n")
    save("data/another/train_cite.csv", "1,stray,b\n")
    found = read(dataset="aan", data_dir="data")
    assert (found.column("source"), found.column("split")) == (
        ["train", "dev", "test"],
        ["train", "validation", "test"],
    )
    assert read(dataset="aan", data_dir="data", split="test").column("source") == ["test"]
    with pytest.raises(InputError, match=r"dev_cite\.csv, test_cite\.csv not found"):
        read(dataset="aan", data_dir="data/another")
