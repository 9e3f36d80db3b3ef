"""Downloading weights over an unreliable connection, from a local mock of the hub."""

import hashlib
import http.server
import ssl
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import trustme
from huggingface_hub import constants, file_download
from huggingface_hub.utils import _http
from safetensors.numpy import save

from cellqc import api
from cellqc.core.errors import JobCanceledError, WeightsUnavailableError
from cellqc.encoders.dinov2 import graph, network
from cellqc.encoders.dinov2.sizes import CHECKPOINTS
from cellqc.encoders.dinov2.weights import read_weights

WEIGHTS = save({"values": np.random.default_rng(0).random(250_000)})
SMALL_CHECKPOINT = CHECKPOINTS["small"]
ENCODER = network.Dinov2Encoder("small")


class HubRequestHandler(http.server.BaseHTTPRequestHandler):
    """Serves `body` at the pinned revision only. Each of `faults` interrupts one download halfway."""

    def do_HEAD(self):
        server = self.server
        server.requests.append(self)
        self.start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        is_available = server.body and f"/resolve/{SMALL_CHECKPOINT.revision}/" in self.path
        self.send_response((206 if self.start else 200) if is_available else 404)
        self.send_header("X-Repo-Commit", SMALL_CHECKPOINT.revision)
        self.send_header("ETag", hashlib.sha256(server.body).hexdigest())
        self.send_header("Content-Length", len(server.body) - self.start)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        fault, remaining_body = next(self.server.faults, None), self.server.body[self.start :]
        self.wfile.write(remaining_body[: len(remaining_body) // 2] if fault else remaining_body)
        if fault == "hang":
            self.rfile.read(1)  # Block until the client times out.

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub_server(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), HubRequestHandler)
    server.body, server.faults, server.requests = WEIGHTS, iter(()), []
    monkeypatch.setitem(
        CHECKPOINTS,
        "small",
        replace(SMALL_CHECKPOINT, sha256=hashlib.sha256(WEIGHTS).hexdigest(), megabytes=2),
    )
    monkeypatch.setattr(graph, "build_graph", lambda tensors: tensors["values"].tobytes())
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 2**16)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
    # The client would otherwise copy the real weights from the user's own cache.
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    for module in file_download, _http:
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(module.time) | {"sleep": lambda _: None}))
    for name in "CELLQC_WEIGHTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setenv("CELLQC_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def get_download_offsets(server):
    return [request.start for request in server.requests if request.command == "GET"]


def test_install_downloads_once_with_progress_and_replaces_corrupt_file(hub_server):
    reports = []
    path = ENCODER.install(progress=lambda *report: reports.append(report[1:]))
    assert (reports[0], reports[-1]) == ((0, 2), (2, 2))
    assert ENCODER.install() == path and get_download_offsets(hub_server) == [0]
    assert not any("Authorization" in request.headers for request in hub_server.requests)
    path.write_bytes(path.read_bytes()[:-5])
    assert ENCODER.install() == path and get_download_offsets(hub_server) == [0, 0]


@pytest.mark.parametrize("fault", ["cut", "hang"])
def test_read_weights_resumes_interrupted_download(hub_server, monkeypatch, fault):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1)
    hub_server.faults = iter([fault])
    assert read_weights() == WEIGHTS
    assert get_download_offsets(hub_server)[-1] > 0


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_read_weights_accepts_timeout_beyond_socket_range(hub_server, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 10**15)
    assert read_weights() == WEIGHTS


def test_read_weights_can_be_cancelled(hub_server):
    def cancel_after_first_chunk(stage, done, total):
        if done:
            raise JobCanceledError

    with pytest.raises(JobCanceledError):
        read_weights(progress=cancel_after_first_chunk)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_read_weights_trusts_custom_ca_bundle(hub_server, monkeypatch, tmp_path, variable):
    certificate_authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate_authority.issue_cert("127.0.0.1").configure_cert(context)
    get_plain_request = hub_server.get_request
    hub_server.get_request = lambda: (
        context.wrap_socket(get_plain_request()[0], server_side=True),
        ("127.0.0.1", 0),
    )
    monkeypatch.setenv("HF_ENDPOINT", f"https://127.0.0.1:{hub_server.server_port}")
    if variable == "SSL_CERT_FILE":
        with pytest.raises(WeightsUnavailableError):
            read_weights()
    certificate_authority.cert_pem.write_to_path(tmp_path / "lab.pem")
    monkeypatch.setenv(variable, str(tmp_path / "lab.pem"))
    assert read_weights() == WEIGHTS


def test_install_verifies_weights_directory_without_network(hub_server, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(WEIGHTS[:-1])
    with pytest.raises(WeightsUnavailableError):
        ENCODER.install(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(WEIGHTS)
    assert ENCODER.install(tmp_path).exists() and not hub_server.requests


@pytest.mark.parametrize("body", [b"", b"other weights", 2 * WEIGHTS], ids=["absent", "other", "too long"])
def test_install_rejects_wrong_weights(hub_server, body):
    hub_server.body = body
    with pytest.raises(WeightsUnavailableError):
        ENCODER.install()
    assert not ENCODER.is_installed()


def test_train_texture_recipe_needs_no_download(hub_server, stripes):
    assert api.train(stripes, "texture").recipe.name == "texture" and not hub_server.requests
