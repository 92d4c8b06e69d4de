"""Downloads, against a loopback server that answers as Zenodo's API does."""

import hashlib
import http.server
import io
import json
import tarfile
import threading
import time
import types
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import urllib3

from opt_prep.base.errors import InputError
from opt_prep.corpus.datasets import download

ROW = b"1,Bees dance. Tides follow the moon.,The moon drives tides.\n"
NAMES = [f"pla_{split}.csv" for split in ("train", "dev", "test")]
MEMBERS = {f"benchmark/PAN/{name}": ROW for name in NAMES}


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def tarred(members, links=()):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
        for name in links:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = tarfile.SYMTYPE, "../../outside"
            archive.addfile(info)
    return out.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, record = self.server, "/api/records/4361695"
        if self.path == record:
            listed = [
                {"key": name, "size": len(data), "checksum": f"md5:{hashlib.md5(data).hexdigest()}"}
                for name, data in server.files.items()
            ]
            return self.answer(json.dumps({"files": listed}).encode(), server.listing_faults)
        name = self.path.removeprefix(f"{record}/files/").removesuffix("/content")
        server.fetched.append(name)
        server.before_answer()
        return self.answer(server.files[name], server.faults)

    def answer(self, body, faults):
        fault = faults.pop(0) if faults else None
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        if fault == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write({"cut": body[:20], "wrong": body[::-1]}.get(fault, body))

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, no_live_zenodo):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.before_answer = {"data.zip": zipped(MEMBERS)}, lambda: None
        server.faults, server.listing_faults, server.fetched, server.waits = [], [], [], []
        monkeypatch.setenv("OPT_PREP_ZENODO_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(
            urllib3.util.retry, "time", types.SimpleNamespace(sleep=server.waits.append, time=time.time)
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def files_here():
    return sorted(str(path) for path in Path().rglob("*") if not path.is_dir() and path.name != ".lock")


def fetch():
    return [path.read_bytes() for path in download("pan", Path("data"))]


def test_select_fetches_an_absent_dataset_once_and_goes_on(server, cli):
    result = cli("select", "--dataset", "pan", "--k", 5, "--eps", 0.25, "--data-dir", "data", "--out", "out")
    assert result.exit_code == 0, result.output
    assert "Downloading data.zip" in result.stderr
    assert sorted(pq.read_table("out")["split"].to_pylist()) == ["test", "train", "validation"]
    again = cli("download", "pan", "--data-dir", "data")
    assert again.stdout.split() == [f"data/cda/PAN/{name}" for name in NAMES]
    assert server.fetched == ["data.zip"]


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": b"", "AAN.zip": zipped({}), "PAN.tar.gz": tarred(MEMBERS)},
        {"all.zip": zipped({"PAN.zip": zipped(MEMBERS), "__MACOSX/._PAN.zip": b"junk"})},
        {"train_cite.csv": ROW, **dict.fromkeys(NAMES, ROW)},
    ],
)
def test_any_packaging_works_and_other_datasets_are_not_fetched(files, server):
    server.files = files
    assert fetch() == [ROW] * 3
    assert not {"README.md", "AAN.zip", "train_cite.csv"} & set(server.fetched)


@pytest.mark.parametrize(
    ("faults", "waits"), [(["cut"], []), (["wrong"], []), ([429], [7]), ([503, 503], [2])]
)
def test_a_passing_fault_is_retried(faults, waits, server):
    server.faults, server.listing_faults = list(faults), [429]
    assert fetch() == [ROW] * 3
    assert server.waits == [7, *waits]


@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "broke off"), ("wrong", "checksum"), (429, "429"), (404, "404")]
)
def test_a_lasting_fault_leaves_nothing_and_the_next_try_works(fault, cause, server):
    server.faults = [fault] * 10
    with pytest.raises(InputError, match=cause):
        fetch()
    assert files_here() == []
    server.faults = []
    assert fetch() == [ROW] * 3


def test_an_answer_that_is_no_record(server):
    server.listing_faults = ["wrong"]
    with pytest.raises(InputError, match="did not answer with a list of files"):
        fetch()


@pytest.mark.parametrize(
    ("content", "cause"), [(b"no zip", "cannot be unpacked"), (zipped({}), "holds no pla_")]
)
def test_a_record_without_the_files(content, cause, server):
    server.files = {"data.zip": content}
    with pytest.raises(InputError, match=cause):
        fetch()


def test_no_name_in_an_archive_decides_where_a_file_goes(server):
    members = {"../../../stray.txt": b"", **{f"../../../{name}": ROW for name in NAMES}}
    server.files = {"a.tgz": tarred(members, links=["AAN/dev_cite.csv"])}
    download("pan", Path("a/b/data"))
    assert files_here() == sorted(f"a/b/data/cda/PAN/{name}" for name in NAMES)


def test_of_two_jobs_one_fetches_and_the_other_waits(server, caplog):
    def until_the_other_waits():
        deadline = time.monotonic() + 20
        while "Waiting for it" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.01)

    caplog.set_level("INFO")
    server.before_answer = until_the_other_waits
    with ThreadPoolExecutor(2) as pool:
        assert [job.result() for job in [pool.submit(fetch), pool.submit(fetch)]] == [[ROW] * 3] * 2
    assert "Waiting for it" in caplog.text
    assert server.fetched == ["data.zip"]


def test_offline_it_says_where_to_get_the_files_and_where_to_put_them(cli):
    result = cli("select", "--dataset", "oc", "--data-dir", "data", "--out", "out")
    assert result.exit_code == 1
    for part in ("cannot be reached", "https://zenodo.org/records/4361695", "dev_ai2_ab.csv", "under data"):
        assert part in result.stderr
    assert not Path("out").exists()


def test_a_record_that_cannot_be_unpacked_lists_what_it_holds(server, tmp_path):
    server.files = {"benchmark.7z": b"7z", "more.zip": zipped({"PAN/train.txt": ROW})}
    with pytest.raises(
        InputError, match=r"files are benchmark\.7z, more\.zip, and its archives hold PAN/train\.txt"
    ):
        download("pan", tmp_path)


def test_offline_it_points_to_the_demo(tmp_path):
    with pytest.raises(InputError, match=r"cannot be reached.*--dataset demo"):
        download("pan", tmp_path)
