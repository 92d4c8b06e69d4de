"""Shard folders on S3, against a real MinIO server on loopback, and on another fsspec store."""

import json
import os
import shutil
import signal
import subprocess
import time
import urllib.request

import fsspec
import pyarrow as pa
import pytest

import opt_prep
from opt_prep.files.folder import FolderStore
from opt_prep.runs.shards import open_shards
from tests.runs.support import COMMAND, environment, free_port, make_pairs, server, write_lines

_KEY, _SECRET = "test-key", "test-secret"


def wait_until_ready(endpoint, process, log):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        try:
            return direct.open(f"{endpoint}/minio/health/cluster", timeout=5).close()
        except OSError:
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
    pytest.fail(log.read_text())


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The server's file system. Meanwhile the environment leads every S3 client to it, and nowhere else."""
    if not shutil.which("minio"):
        reason = "MinIO is not on the PATH; install conda-forge's minio-server to test S3"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    home, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    command = ["minio", "server", home / "data", "--address", address, "--certs-dir", home / "certs"]
    quiet = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    with (
        server(command, home / "log", MINIO_ROOT_USER=_KEY, MINIO_ROOT_PASSWORD=_SECRET, **quiet) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        wait_until_ready(f"http://{address}", process, home / "log")
        files = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
        type(files).clear_instance_cache()
        files.mkdir("bucket")
        yield files
        type(files).clear_instance_cache()


@pytest.fixture(params=["s3", "memory"])
def place(request, tmp_path):
    """A file system, and the URL of an unused folder on it."""
    files = request.getfixturevalue("s3") if request.param == "s3" else fsspec.filesystem("memory")
    return files, f"{request.param}://bucket/{tmp_path.name}"


def rows_at(url):
    return pa.Table.from_batches(opt_prep.read_shards(url)).to_pylist()


def test_ranks_verify_and_repair(cli, corpus, place):
    files, url = place
    args = ["select", corpus.path, "--out", url, "--shard-size", 10]
    assert cli(*args, "--rank", 0, "--world-size", 2).exit_code == 0
    assert not files.exists(f"{url}/_SUCCESS")
    assert "--k was 5 and is now 2" in cli(*args, "--k", 2).stderr
    assert cli(*args, "--rank", 1, "--world-size", 2).exit_code == 0
    assert rows_at(url) == corpus.rows
    first, second, *_ = open_shards(url).files["train"]
    files.rm_file(first)
    files.pipe_file(second, files.cat_file(second)[::-1])
    verified = cli("verify", url)
    assert verified.exit_code == 1
    assert "part-00002-00000.parquet is missing" in verified.stdout
    assert "part-00002-00001.parquet is damaged" in verified.stdout
    assert "40 of 60 pairs were there already" in cli(*args).stderr
    assert rows_at(url) == corpus.rows
    assert cli("verify", url).exit_code == 0


def test_foreign_objects_are_never_replaced(cli, corpus, place):
    files, url = place
    args = ["select", corpus.path, "--overwrite", "--out"]
    files.pipe_file(f"{url}/foreign/notes.txt", b"mine")
    assert "opt-prep did not write" in cli(*args, f"{url}/foreign").stderr
    assert "is a file" in cli(*args, f"{url}/foreign/notes.txt").stderr
    assert cli(*args, f"{url}/for", "--shard-size", 20).exit_code == 0
    files.pipe_file(f"{url}/for/notes.txt", b"mine")
    assert cli(*args, f"{url}/for/").exit_code == 0
    assert len(files.glob(f"{url}/for/*/*.parquet")) == 3
    assert files.cat_file(f"{url}/for/notes.txt") == files.cat_file(f"{url}/foreign/notes.txt") == b"mine"


def test_inputs_on_a_store(cli, corpus, place):
    files, url = place
    for path in corpus.path.iterdir():
        files.put_file(str(path), f"{url}/in/{path.name}")
    args = ["select", f"{url}/in", "--out", f"{url}/out", "--shard-size", 10]
    for rank in range(2):
        assert cli(*args, "--rank", rank, "--world-size", 2).exit_code == 0
    assert rows_at(f"{url}/out") == corpus.rows
    files.pipe_file(f"{url}/in/dev.jsonl", json.dumps(make_pairs(1)[0]).encode())
    assert "the input dev.jsonl has changed" in cli(*args).stderr


def test_the_server_lets_only_the_first_writer_claim_a_folder(s3, monkeypatch):
    store = FolderStore("s3://bucket/claim")
    monkeypatch.setattr(store, "put", None)
    store.create("run.json", b"first")
    store.create("run.json", b"second")
    assert store.read("run.json") == b"first"


def test_a_missing_bucket_is_named_and_not_created(cli, corpus, s3):
    result = cli("select", corpus.path, "--out", "s3://absent/shards")
    assert result.exit_code == 1
    assert "s3://absent/shards" in result.stderr
    assert s3.ls("") == ["bucket"]


def test_an_unknown_protocol_is_a_usage_error(cli, corpus):
    result = cli("select", corpus.path, "--out", "nonesuch://shards")
    assert result.exit_code == 2
    assert "nonesuch" in result.stderr


def test_sigkill_while_uploading(cli, s3, tmp_path):
    pairs = make_pairs(100)
    args = ["select", write_lines(tmp_path / "pairs.jsonl", pairs), "--out", "s3://bucket/killed"]
    command = [*COMMAND, *map(str, args), "--shard-size", "1"]
    with subprocess.Popen(command, env=environment(TMPDIR=str(tmp_path))) as process:
        while process.poll() is None and not s3.exists("bucket/killed/train/part-00000-00002.parquet"):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "unfinished" in cli("verify", "s3://bucket/killed").stderr
    assert "were there already" in cli(*args, "--shard-size", 1).stderr
    assert [row["id"] for row in rows_at("s3://bucket/killed")] == [pair["id"] for pair in pairs]


def test_mining_with_its_index_and_work_on_s3(s3, tmp_path):
    s3.mkdir("mining")
    texts = [pair["source"] for pair in make_pairs(3)]
    path = write_lines(tmp_path / "docs.jsonl", [{"id": n, "text": each} for n, each in enumerate(texts * 2)])
    found = opt_prep.mine(path, index="s3://mining/index", out="s3://mining/shards")
    assert found.rows == opt_prep.mine(path, out=tmp_path / "shards").rows >= 3
    assert list(opt_prep.read_shards("s3://mining/shards")) == list(opt_prep.read_shards(tmp_path / "shards"))
