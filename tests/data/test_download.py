import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hetlab.data import download
from hetlab.errors import HetlabError

NAME, CONTENT = "set/graph (1).bin", b"graph" * 5000


class Handler(BaseHTTPRequestHandler):
    """The first part of the path says how to behave."""

    def do_GET(self):
        self.server.asked.append(self.path)
        behaviour = self.path.split("/")[1]
        self.send_response(404 if behaviour == "missing" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"cut": CONTENT[:9000], "wrong": CONTENT[::-1]}.get(behaviour, CONTENT))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def publish(monkeypatch, tmp_path):
    monkeypatch.setenv("HETLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HETLAB_MIRROR", raising=False)

    def at(*urls):
        source = {"sha256": hashlib.sha256(CONTENT).hexdigest(), "urls": list(urls)}
        monkeypatch.setattr(download, "sources", lambda: {NAME: source})

    return at


def assert_fails_cleanly(tmp_path, *parts):
    with pytest.raises(HetlabError) as failure:
        download.fetch(NAME)
    assert all(part in str(failure.value) for part in (NAME, "HETLAB_MIRROR", *parts))
    left = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert [path for path in left if path.suffix != ".lock"] == []


def test_a_file_is_downloaded_once_and_again_if_damaged(server, publish):
    publish(f"{server.url}/good")
    assert download.fetch(NAME).read_bytes() == CONTENT
    download.fetch(NAME).write_bytes(b"damaged")
    assert len(server.asked) == 1
    assert download.fetch(NAME).read_bytes() == CONTENT


def test_the_publishers_address_is_tried_second(server, publish):
    publish(f"{server.url}/wrong", f"{server.url}/good")
    assert download.fetch(NAME).read_bytes() == CONTENT
    assert server.asked == ["/wrong", "/good"]


@pytest.mark.parametrize(
    ("behaviour", "reason"), [("cut", "cut off"), ("wrong", "checksum"), ("missing", "404")]
)
def test_a_failed_download_is_explained(server, publish, tmp_path, behaviour, reason):
    publish(f"{server.url}/{behaviour}")
    assert_fails_cleanly(tmp_path, reason, f"{server.url}/{behaviour}")


def test_an_unreachable_server_is_explained(publish, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/file"
        publish(url)
        assert_fails_cleanly(tmp_path, "cannot be reached", url)


def test_a_mirror_url_is_asked_in_place_of_the_public_address(server, publish, monkeypatch):
    publish(f"{server.url}/public")
    monkeypatch.setenv("HETLAB_MIRROR", f"{server.url}/mirror/")
    assert download.fetch(NAME).read_bytes() == CONTENT
    assert server.asked == ["/mirror/set/graph%20%281%29.bin"]


def test_a_mirror_folder_is_checksummed_too(server, publish, monkeypatch, tmp_path):
    publish(f"{server.url}/public")
    monkeypatch.setenv("HETLAB_MIRROR", str(tmp_path))
    assert_fails_cleanly(tmp_path, "no such file", server.url)
    (tmp_path / "set").mkdir()
    (tmp_path / NAME).write_bytes(b"other")
    assert_fails_cleanly(tmp_path, "checksum")
    (tmp_path / NAME).write_bytes(CONTENT)
    assert download.fetch(NAME).read_bytes() == CONTENT
    assert server.asked == []
