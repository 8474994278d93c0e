import json
import socket

import pytest

from maskgan_tf import UserError
from maskgan_tf.training.runtime import cluster


def address_of(server):
    return f"127.0.0.1:{server.getsockname()[1]}"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return address_of(server)


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(UserError, match=address_of(server)):
        cluster.wait_for_all(cluster.Task(address_of(server), [], True), 1)


def test_a_worker_says_whom_it_waits_for_and_gives_up(said):
    with socket.create_server(("127.0.0.1", 0)) as present, socket.socket() as absent:
        absent.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=f"No answer from {address_of(absent)} in"):
            cluster.wait_for_all(cluster.Task(free_address(), [address_of(present), address_of(absent)], True), 0.4)
        assert f"Waiting for {address_of(absent)}," in said.text


@pytest.mark.parametrize("workers", [["127.0.0.1"], ["127.0.0.1:port"], ["127.0.0.1:1"] * 2, []])
def test_a_faulty_tf_config_is_refused(monkeypatch, workers):
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": {"worker": workers}, "task": {"type": "worker", "index": 0}})
    )
    with pytest.raises(UserError, match="TF_CONFIG"):
        cluster.this_task()
