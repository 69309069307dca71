"""Dataset downloads, from a local HTTP server."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ann_exp.config.experiment import DownloadConfig
from ann_exp.errors import InputError
from ann_exp.io.download import resolve_download

CONTENT = b"a,b\n1,2\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server_url(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "served.csv").write_bytes(CONTENT)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_second_call_uses_cached_download(server_url, tmp_path):
    download = DownloadConfig(url=f"{server_url}/served.csv", sha256=SHA256)
    assert resolve_download(tmp_path / "once.csv", download).read_bytes() == CONTENT
    (tmp_path / "served.csv").unlink()
    assert resolve_download(tmp_path / "once.csv", download).read_bytes() == CONTENT


@pytest.mark.parametrize(("name", "sha256"), [("absent.csv", SHA256), ("served.csv", "0" * 64)])
def test_download_error_names_url_and_destination(server_url, tmp_path, name, sha256):
    with pytest.raises(
        InputError, match=rf"Get {server_url}/{name} and save it as .*dataset.csv.*ANN_EXP_DATA"
    ):
        resolve_download(
            tmp_path / "dataset.csv", DownloadConfig(url=f"{server_url}/{name}", sha256=sha256)
        )
