"""Reading published models, from folders and from a hub of our own on loopback."""

import contextlib
import hashlib
import http.server
import json
import shutil
import threading
import time

import huggingface_hub.constants
import numpy as np
import pytest
from safetensors.numpy import save_file

from maskgan_tf import UserError
from maskgan_tf.store.loading import open_model
from tests import helpers, tiny_bert

TABLE = "bert.embeddings.word_embeddings.weight"
DECODER = "cls.predictions.decoder.weight"
COMMITS = {"main": "a" * 40, "old": "b" * 40}


def opened(folder, **options):
    return open_model(f"hf://{tiny_bert.write(folder, **options)}")


def without(key):
    return lambda tensors: {name: value for name, value in tensors.items() if key not in name}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "t5"}, "t5. Supported are: bert"),
        ({"hidden_act": "relu"}, "hidden_act = relu"),
        ({"intermediate_size": 5}, "does not have the shape"),
        ({"hidden_size": None}, "config.json .* damaged"),
        ({"num_attention_heads": 3}, "config.json .* damaged"),
        ({"change": without("cls.predictions")}, "head that predicts words"),
        ({"change": lambda tensors: tensors | {"bert.adapter": np.zeros(1)}}, "such as adapter"),
        ({"change": lambda tensors: tensors | {DECODER: tensors[TABLE] + 1}}, "decoder.weight differs"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        opened(tmp_path, **options)


def test_a_pickle_a_truncated_file_and_a_missing_folder_are_refused(tmp_path):
    weights = tiny_bert.write(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(UserError, match="cannot be read"):
        open_model(f"hf://{tmp_path}")
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"(?s)can run code.*save_pretrained"):
        open_model(f"hf://{tmp_path}")
    with pytest.raises(UserError, match="no folder"):
        open_model(f"hf://{tmp_path}/absent")


@pytest.mark.parametrize("keys", [[DECODER], [DECODER, TABLE]])
def test_the_tied_matrix_may_be_stored_under_either_name(tmp_path, keys):
    def change(tensors):
        return without(TABLE)(tensors) | {key: tensors[TABLE].copy() for key in keys}

    helpers.assert_same_arrays(opened(tmp_path, change=change).weights, opened(tmp_path).weights)


def test_shards_are_read_as_one_file(tmp_path):
    whole = opened(tmp_path).weights
    (tmp_path / "model.safetensors").unlink()
    tensors = tiny_bert.tensors_of(tiny_bert.PIECES)
    shard_of = {key: f"model-{number % 2}.safetensors" for number, key in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({key: tensors[key] for key in tensors if shard_of[key] == shard}, tmp_path / shard)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": shard_of}))
    helpers.assert_same_arrays(open_model(f"hf://{tmp_path}").weights, whole)
    index.write_text(json.dumps({"weight_map": {TABLE: "../model.safetensors"}}))
    with pytest.raises(UserError, match="not a shard"):
        open_model(f"hf://{tmp_path}")


@pytest.mark.parametrize("padding", [0, 1, 3])
def test_a_robertas_positions_start_after_its_padding_id(tmp_path, padding):
    renames = {"bert.": "roberta.", "cls.predictions": "lm_head", "transform.": "", "head.LayerNorm": "head.layer_norm"}

    def as_roberta(tensors):
        for old, new in renames.items():
            tensors = {key.replace(old, new): value for key, value in tensors.items()}
        return tensors

    roberta = opened(tmp_path, change=as_roberta, model_type="roberta", pad_token_id=padding)
    name = "generator.embedding.positions"
    np.testing.assert_array_equal(roberta.weights[name], opened(tmp_path).weights[name][padding + 1 :])


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `/our/model/resolve/REVISION/FILE` from the server's `folder`, unless it has a `fault` for the file."""

    def answer(self):
        revision, name = self.path.split("/")[-2:]
        self.server.asked.append(name)
        path = self.server.folder / name
        commit = COMMITS.get(revision, revision)
        status, code = (200, "") if path.exists() else (404, "EntryNotFound")
        if commit not in COMMITS.values():
            status, code = 404, "RevisionNotFound"
        status, code = self.server.faults.get(name, (status, code))
        body = path.read_bytes() if status == 200 else b""
        self.send_response(status)
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest(), "X-Error-Code": code}
        for header, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(header, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.folder = tiny_bert.write(tmp_path / "served")
    server.asked, server.faults, server.waits = [], {}, []
    address = f"http://127.0.0.1:{server.server_port}"
    constants = huggingface_hub.constants
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(time, "sleep", server.waits.append)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    huggingface_hub.close_session()  # A session reads the proxy settings when it is made.
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    stop(server)
    huggingface_hub.close_session()


def stop(server):
    server.shutdown()
    with contextlib.suppress(OSError):
        server.server_close()


def test_a_cached_model_opens_at_once_without_a_network(hub):
    first = open_model("hf://our/model")
    stop(hub)
    helpers.assert_same_arrays(open_model("hf://our/model").weights, first.weights)
    with pytest.raises(UserError, match="Could not download our/other"):
        open_model("hf://our/other")
    assert hub.waits == []


def test_a_cache_that_has_no_marks_for_missing_files_opens_without_a_network(hub, tmp_path):
    tensors = tiny_bert.tensors_of(tiny_bert.PIECES)
    (hub.folder / "model.safetensors").rename(hub.folder / "model-1.safetensors")
    index = {"weight_map": dict.fromkeys(tensors, "model-1.safetensors")}
    (hub.folder / "model.safetensors.index.json").write_text(json.dumps(index))
    first = open_model("hf://our/model")
    stop(hub)
    shutil.rmtree(tmp_path / "cache/models--our--model/.no_exist")
    helpers.assert_same_arrays(open_model("hf://our/model").weights, first.weights)
    next(tmp_path.glob("cache/*/snapshots/*/model-1.safetensors")).unlink()  # A download that was cut short.
    with pytest.raises(UserError, match="Could not download"):
        open_model("hf://our/model")


def test_a_mirror_may_say_that_a_file_is_missing_without_the_hubs_code(hub):
    hub.faults["special_tokens_map.json"] = (404, "")
    assert open_model("hf://our/model").vocabulary.lowercase


def test_a_cached_model_costs_no_request_for_the_files_that_it_lacks(hub):
    open_model("hf://our/model")
    hub.asked.clear()
    open_model("hf://our/model")
    assert set(hub.asked) == {"config.json"}


def test_a_failing_hub_is_not_taken_for_a_missing_file(hub):
    (hub.folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    hub.faults["tokenizer_config.json"] = (503, "")
    with pytest.raises(UserError, match=r"Could not download our/model .*503"):
        open_model("hf://our/model")
    hub.faults.clear()
    assert not open_model("hf://our/model").vocabulary.lowercase


@pytest.mark.parametrize(
    ("file", "fault", "message"),
    [
        ("config.json", (401, "GatedRepo"), "gated model.*hf auth login"),
        ("model.safetensors", (403, "GatedRepo"), "gated model"),
        ("config.json", (404, "RepoNotFound"), "no public model"),
        ("config.json", (404, "EntryNotFound"), "has no config.json"),
    ],
)
def test_a_refusal_is_given_its_real_cause(hub, file, fault, message):
    hub.faults[file] = fault
    with pytest.raises(UserError, match=message):
        open_model("hf://our/model")


def test_a_revision_can_be_named(hub):
    for name, commit in (("", COMMITS["main"]), ("@old", COMMITS["old"]), (f"@{COMMITS['old']}", COMMITS["old"])):
        assert open_model(f"hf://our/model{name}").settings.pretrained_revision == commit
    with pytest.raises(UserError, match="not the revision"):
        open_model("hf://our/model@absent")
