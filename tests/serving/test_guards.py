"""Whom the server answers, what it logs, and how it starts and stops."""

import gzip
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from maskgan_tf.cli import console
from maskgan_tf.serving import server
from maskgan_tf.serving.settings import MAX_BODY_BYTES
from tests import helpers
from tests.serving.servers import running

BODY = {"texts": ["The acting was ___."]}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "example.org"}, 403),
        ({"Host": "127.0.0.1.example.org:8000"}, 403),
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_refused(url, headers, status):
    response = requests.post(f"{url}/v1/fill", json=BODY, headers=headers)
    assert response.status_code == status
    assert not any(name.lower().startswith("access-control") for name in response.headers)


def test_a_token_and_a_welcome_site(service):
    site = {"Origin": "https://example.org"}
    with running(service, token="sesame", allow_origins=site["Origin"]) as url:
        description = requests.get(f"{url}/openapi.json").json()
        routes = [(method, path) for path, methods in description["paths"].items() for method in methods]
        is_open = {route: requests.request(route[0], url + route[1]).status_code != 401 for route in routes}
        assert [route for route in routes if is_open[route]] == [("get", "/"), ("get", "/health")]
        for token, status in (("sesam", 401), ("sésame", 401), ("sesame", 200)):
            response = requests.post(f"{url}/v1/fill", json=BODY, headers=site | {"Authorization": f"Bearer {token}"})
            assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (status, site["Origin"])


def test_a_proxys_public_name_and_the_headers_of_hugging_faces_client(service):
    with running(service, allow_hosts="Fill.example.org", allow_origins="https://example.org") as url:
        for headers, status in (
            ({"Host": "fill.example.org:443"}, 200),
            ({"Origin": "https://fill.example.org"}, 200),
            ({"Host": "other.example.org"}, 403),
            ({"Origin": "https://other.example.org"}, 403),
        ):
            assert requests.post(f"{url}/v1/fill", json=BODY, headers=headers).status_code == status
        asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "user-agent"}
        assert requests.options(url, headers=asked | {"Origin": "https://example.org"}).status_code == 200


def test_a_gzip_body_is_unpacked_up_to_the_limit(post):
    packed = {"Content-Encoding": "gzip"}
    assert post("/v1/fill", gzip.compress(json.dumps(BODY).encode()), headers=packed)["results"][0]["fills"]
    post("/v1/fill", gzip.compress(b" " * 2 * MAX_BODY_BYTES), 413, headers=packed)
    post("/v1/fill", b"not packed", 400, headers=packed)


@pytest.mark.parametrize("sent", [b"", b"GET /hea", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_a_connection_that_sends_no_whole_request_is_closed(url, monkeypatch, sent):
    monkeypatch.setattr(server, "HEADER_SECONDS", 0.2)
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30) as client:
        client.sendall(sent)
        if sent.endswith(b"\n"):
            received = b""
            while not received.endswith(b"}"):
                received += client.recv(4096)
            client.sendall(b"GET /hea")
        assert client.recv(4096) == b""


SERVE_UNDER_A_CAP = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from starlette.responses import PlainTextResponse
from maskgan_tf.serving import server, settings
listener = server.claim_port(settings.ServerSettings(port=0))
listener.listen()
print(listener.getsockname()[1], flush=True)
server.http_server(PlainTextResponse("ok")).run([listener])
"""


def test_more_idle_connections_than_open_files_neither_stop_the_server_nor_fill_its_log():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVE_UNDER_A_CAP], cwd=helpers.ROOT, **pipes) as process:
        try:
            port = int(process.stdout.readline())
            idle = [socket.create_connection(("127.0.0.1", port), timeout=30) for _ in range(280)]
            assert requests.get(f"http://127.0.0.1:{port}", timeout=30).text == "ok"
            for client in idle:
                client.close()
        finally:
            process.kill()
        assert process.stderr.read() == b""


def test_a_large_body_is_refused_however_it_is_sent(url):
    assert requests.post(f"{url}/v1/fill", iter([b" " * MAX_BODY_BYTES, b"{}"])).status_code == 413
    # This client sends all of it before it reads, and asks for the connection to be closed.
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(f"{url}/v1/fill", b" " * 20 * MAX_BODY_BYTES)
    assert "larger than" in json.load(refusal.value)["error"]


def test_a_fault_is_logged_without_the_text(post, infiller, monkeypatch, capsys):
    def fail(texts):
        raise ArithmeticError(texts)

    console.set_up()
    monkeypatch.setattr(infiller, "results", fail)
    assert "canary" not in post("/v1/fill", {"texts": ["canary ___"]}, 500)["error"]
    post("/v1/surprise", {"texts": []})
    logged = capsys.readouterr().err
    assert "ArithmeticError" in logged
    assert "canary" not in logged


def test_mistakes_in_starting(cli, url, monkeypatch):
    monkeypatch.delenv("MASKGAN_TOKEN", raising=False)
    assert "already in use" in cli("serve", "--model=any", f"--port={url.rpartition(':')[2]}", status=2).err
    assert "--token" in cli("serve", "--model=any", "--host=0.0.0.0", status=2).err
    assert "--token" in cli("serve", "--model=any", "--token=", status=2).err
    assert "no run folder" in cli("serve", "--model=any", "--port=0", status=2).err


@pytest.mark.parametrize("chosen", [None, "1"])
def test_tensorflow_starts_without_onednn_unless_the_user_asks_for_it(cli, monkeypatch, chosen):
    at_start = []
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    if chosen:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", chosen)
    monkeypatch.setattr(console, "load_tensorflow", lambda: at_start.append(os.environ["TF_ENABLE_ONEDNN_OPTS"]))
    cli("serve", "--model=any", "--port=0", status=2)
    assert at_start == [chosen or "0"]


def test_sigterm_finishes_the_request_in_hand(cli, trained, infiller, service, monkeypatch, request):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    in_hand = threading.Event()
    results = infiller.results

    def wait_until_listening(wanted):
        for _ in range(3000):
            with socket.socket() as client:
                if (client.connect_ex(("127.0.0.1", port)) == 0) == wanted:
                    return
            time.sleep(0.02)

    def results_after_sigterm(texts, **options):
        if not in_hand.is_set():
            in_hand.set()
            signal.raise_signal(signal.SIGTERM)
            wait_until_listening(False)
        return results(texts, **options)

    def client():
        wait_until_listening(True)
        return requests.post(f"http://127.0.0.1:{port}/v1/fill?canary", json=BODY | {"ban": ["canary"]})

    monkeypatch.setattr(infiller, "results", results_after_sigterm)
    monkeypatch.setattr("maskgan_tf.inference.infiller.Infiller", lambda *_: infiller)
    monkeypatch.setattr("maskgan_tf.serving.service.Service", lambda *_: service)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    request.addfinalizer(lambda: logging.getLogger("maskgan_tf.inference").setLevel(logging.NOTSET))
    with ThreadPoolExecutor(1) as pool:
        response = pool.submit(client)
        printed = cli("serve", f"--model={trained}", f"--port={port}")
    assert response.result().json()["results"][0]["fills"]
    assert f"http://127.0.0.1:{port}" in printed.out
    assert "canary" not in printed.out + printed.err
