import functools
import http.server
import threading
import time

import pytest

import opt_prep
from opt_prep.base.errors import InputError
from opt_prep.corpus.reading import read_document
from opt_prep.files import http as client
from opt_prep.files import web
from opt_prep.files.web import fetching_once

BODY = b"source,target\n" + b"Owls hunt.,Owls nap.\n" * 5000
SIGNED = "/a%7Eb%2f.csv?sig=x%2By%3d%7E&until=10%3A00&id=a::b"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Authorization"]))
        self.send_response(status := server.statuses.pop(0) if server.statuses else 200)
        self.send_header("Content-Length", len(BODY) if status == 200 else 0)
        self.send_header("Content-Type", server.kind)
        if status == 302:
            self.send_header("Location", SIGNED)
        self.end_headers()
        try:
            for start in range(0, server.sent if status == 200 else 0, 21_000):
                self.wfile.write(BODY[start : min(start + 21_000, server.sent)])
                time.sleep(server.pause)
        except OSError:
            return

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "_RETRY", client._RETRY.new(backoff_factor=0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, fetching_once():
        server.kind = "application/octet-stream"
        server.requests, server.statuses, server.sent, server.pause = [], [], len(BODY), 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=functools.partial(server.serve_forever, 0.01)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "message"),
    [*((each, f"answered {each}") for each in (202, 204, 401, 403, 429, 503)), (404, "does not exist")],
)
def test_a_refusal_is_named(status, message, server, read):
    server.statuses = [status] * 9
    with pytest.raises(InputError, match=message):
        read(f"{server.url}/a.csv")


def test_a_passing_fault_is_tried_again(server, read):
    server.statuses = [503, 202, 429]
    assert len(read(f"{server.url}/a.csv").rows) == 5000


def test_a_transfer_that_breaks_off_between_two_rows(server, read):
    server.sent = len(BODY) - 21
    with pytest.raises(InputError, match="broke off 21 bytes before"):
        read(f"{server.url}/a.csv", on_error="skip")


def test_the_time_limit_is_on_each_wait_and_not_on_the_transfer(server, monkeypatch):
    monkeypatch.setattr(client, "_WAIT_SECONDS", 2)
    server.pause = 0.5
    assert web.WebBackend().read(f"{server.url}/a.csv") == BODY


def test_a_signed_url_and_credentials_arrive_as_written(server, read):
    (found,) = read(server.url.replace("//", "//me:p%40ss@") + SIGNED).inputs
    assert found.fingerprint()
    assert set(server.requests) == {(SIGNED, "Basic bWU6cEBzcw==")}


def test_a_redirect_to_a_signed_url_is_followed_as_written(server):
    server.statuses = [302]
    assert web.WebBackend().read(f"{server.url}/a.csv") == BODY
    assert [path for path, _ in server.requests] == ["/a.csv", SIGNED]


def test_the_proxy_variables_count(server, read, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "")
    assert len(read(url := f"{server.url}/a.csv").rows) == 5000
    # Only a proxy is asked for a whole URL.
    assert server.requests[0][0] == url


def test_a_table_costs_one_request_and_a_changed_one_is_not_resumed(server, tmp_path, monkeypatch):
    assert opt_prep.select_files(f"{server.url}/a.csv", out=tmp_path / "shards").rows == 5000
    assert len(server.requests) == 1
    monkeypatch.setattr(web, "_session", web._Session())
    monkeypatch.setitem(globals(), "BODY", BODY[:-5] + b"fly.\n")
    with pytest.raises(opt_prep.OptPrepError, match="has changed"):
        opt_prep.select_files(f"{server.url}/a.csv", out=tmp_path / "shards")


def test_the_content_type_gives_the_kind_and_the_encoding(server, read, monkeypatch):
    monkeypatch.setitem(globals(), "BODY", "<p>Сова<p>спит".encode("koi8-r"))
    server.kind = "text/html; charset=koi8-r"
    assert read_document(f"{server.url}/page") == "Сова\n\nспит"
    with pytest.raises(InputError, match="is a web page"):
        read(f"{server.url}/a.csv")


def test_a_password_is_in_no_message(server, cli, tmp_path):
    server.statuses = [403]
    message = cli(
        "select", server.url.replace("//", "//me:secret@") + "/a.csv", "--out", tmp_path / "o"
    ).stderr
    assert "answered 403" in message
    assert "secret" not in message


@pytest.mark.parametrize("cell", ["file:///etc/hostname", "../b.txt", "%2e%2e/b.txt"])
def test_a_table_of_a_server_names_only_what_lies_beside_it(server, read, monkeypatch, cell):
    monkeypatch.setitem(globals(), "BODY", f"source_path,target_path\n{cell},{cell}\n".encode())
    with pytest.raises(InputError, match="allow_paths"):
        opt_prep.select_files(f"{server.url}/sets/a.csv", out="shards")
    assert len(server.requests) == 1
