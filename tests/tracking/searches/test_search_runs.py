"""Logging a search to an unreliable tracking server: a lagging replica, and a lost response."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

import ann_exp
from ann_exp.datatypes.tags import RunRole
from ann_exp.errors import AnnExpError
from ann_exp.tracking.runs import RunUpdate
from ann_exp.tracking.searches.search_runs import SearchKey, log_child_run, open_search
from ann_exp.tracking.store import open_store
from ann_exp.tracking.ui_server import EPHEMERAL_PORT, run_local_server
from tests.support import QUICK_OPTIONS, make_customers


@contextmanager
def run_lossy_proxy(server_url, endpoints_to_drop):
    """Forward requests to `server_url`, but drop one response for each of `endpoints_to_drop`."""

    class ProxyHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = requests.request(
                self.command,
                server_url + self.path,
                data=body,
                headers={"Content-Type": "application/json"},
            )
            if endpoints_to_drop and self.path.endswith(endpoints_to_drop[0]):
                endpoints_to_drop.pop(0)
                return
            self.send_response(response.status_code)
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


@pytest.fixture
def endpoints_to_drop(tmp_path, monkeypatch):
    """Route the client through a lossy proxy, and return its queue of responses to drop."""
    endpoints = []
    with (
        run_local_server(f"sqlite:///{tmp_path}/server.db", EPHEMERAL_PORT) as server,
        run_lossy_proxy(server.address, endpoints) as proxy_url,
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy_url)
        yield endpoints


@pytest.mark.slow
def test_server_with_lagging_replica_is_rejected(directory, monkeypatch):
    with open_store("create") as store:
        store.client.create_registered_model("shop")
    shutil.copy("mlflow.db", "replica.db")
    monkeypatch.setenv("MLFLOW_READ_REPLICA_BACKEND_STORE_URI", f"sqlite:///{directory}/replica.db")
    with run_local_server(f"sqlite:///{directory}/mlflow.db", EPHEMERAL_PORT) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.address)
        with pytest.raises(AnnExpError, match="replica"):
            ann_exp.train(make_customers(), target="left", name="shop", **QUICK_OPTIONS)
        with pytest.raises(AnnExpError, match="replica"):
            ann_exp.rollback("shop")


def test_child_run_is_logged_once_after_lost_creation_response(endpoints_to_drop):
    key = SearchKey(name="shop", fingerprint="abc", trials=1, version_config_hash="def")
    with open_store() as store, open_search(store, key, print) as search:
        endpoints_to_drop.append("runs/create")
        update = RunUpdate(metrics={"cv_loss": 1})
        log_child_run(search, key="trial 0", name="trial 0", role=RunRole.TRIAL, update=update)
        (run,) = store.client.search_runs([search.experiment_id], "tags.role = 'trial'")
    assert endpoints_to_drop == []
    assert run.info.status == "FINISHED"
    assert run.data.metrics == {"cv_loss": 1}
