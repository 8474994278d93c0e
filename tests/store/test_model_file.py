import dataclasses
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import UserError
from maskgan_tf.inference.graph import export
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model_file import write_model_file
from tests import helpers, tiny_bert

RELEASED = Path(__file__).parent.parent / "released"


@pytest.fixture(scope="module")
def model():
    return open_model(RELEASED / "finished")


@pytest.fixture(scope="module")
def content(model, tmp_path_factory):
    return write_model_file(model, tmp_path_factory.mktemp("file") / "a.maskgan").read_bytes()


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(content, path, **changes):
    """A copy in which members, named by their stems, are changed by functions."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members(content).items():
            archive.writestr(name, changes.get(Path(name).stem, bytes)(data))
    return path


def with_settings(**values):
    def change(data):
        about = json.loads(data)
        return json.dumps(about | {"settings": about["settings"] | values})

    return change


@pytest.mark.parametrize("name", ["finished", "interrupted", "imported"])
def test_a_model_comes_back_whole(name, tmp_path):
    before = dataclasses.replace(open_model(RELEASED / name), card={"data": {"records": 3}})
    after = open_model(write_model_file(before, tmp_path / "mine.maskgan"))
    helpers.assert_same_arrays(after.weights, before.weights)
    assert (after.vocabulary, after.config.model, after.stage, after.card) == (
        before.vocabulary,
        before.config.model,
        before.stage,
        before.card,
    )
    assert after.config.training.sequence_length == before.config.training.sequence_length


def test_the_discriminator_can_be_left_out(model, tmp_path):
    assert model.has_discriminator
    assert not open_model(write_model_file(model, tmp_path / "a.maskgan", with_discriminator=False)).has_discriminator


def test_no_path_or_column_name_goes_in(model, tmp_path):
    named = ("data_path", "valid_path", "test_path", "base_directory", "init_from", "text_field", "label_field")
    config = model.config.replace(**dict.fromkeys(named, "/home/canary"))
    path = write_model_file(dataclasses.replace(model, name="canary", config=config), tmp_path / "canary.maskgan")
    stored = members(path.read_bytes())
    assert list(stored) == ["model.json", "vocabulary.json", "weights.safetensors"]
    assert b"canary" not in b"".join([path.read_bytes(), *stored.values()])


def test_only_a_model_file_is_replaced(model, content, tmp_path):
    path = tmp_path / "a.maskgan"
    path.write_text("my notes")
    with pytest.raises(UserError, match="did not make it"):
        write_model_file(model, path)
    assert path.read_text() == "my notes"
    path.write_bytes(content)
    assert write_model_file(model, path).read_bytes() == content


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": lambda _: '{"format_version": 99}'}, "newer"),
        ({"model": lambda _: "[" * 100_000}, "damaged"),
        ({"model": with_settings(rnn_size=4096, num_layers=8)}, "not those of its weights"),
        ({"model": with_settings(rnn_size=10**9)}, "cannot use"),
        ({"model": with_settings(colour="red")}, "'colour', which this version"),
        ({"vocabulary": lambda _: b" " * (65 << 20)}, "would unpack to"),
        ({"weights": lambda data: bytes(65 << 20)}, "would unpack to"),
        ({"weights": lambda data: b"\xff" * 8 + data[8:]}, "weights cannot be read"),
    ],
)
def test_a_newer_or_absurd_file_is_refused(content, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        open_model(repacked(content, tmp_path / "a.maskgan", **changes))


# The cap on memory is set once TensorFlow is loaded, on top of what that has mapped.
CAPPED = """
import resource, sys, tensorflow as tf
from maskgan_tf.cli.main import main
tf.zeros([1]) + 1
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 30),) * 2)
print([main(["infill", f"--model={path}", "a ___"]) for path in sys.argv[1:]])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory in a way that only Linux has")
def test_a_file_that_claims_absurd_shapes_is_refused_in_little_memory(model, tmp_path):
    bert = open_model(f"hf://{tiny_bert.write(tmp_path / 'bert')}")
    claims = [(model, {"rnn_size": 4096, "num_layers": 8})]
    for sizes in ({"inner_width": 10**10}, {"pieces": 10**9}, {"layers": 10**7}, {"heads": 0}, {"width": -8}):
        claims.append((bert, {"pretrained_sizes": json.dumps(dataclasses.asdict(bert.settings.sizes) | sizes)}))
    paths = [
        write_model_file(dataclasses.replace(honest, config=honest.config.replace(**claim)), tmp_path / f"{n}.maskgan")
        for n, (honest, claim) in enumerate(claims)
    ]
    command = [sys.executable, "-c", CAPPED, *paths]
    done = subprocess.run(command, cwd=helpers.ROOT, capture_output=True, text=True, timeout=120, check=True)
    assert json.loads(done.stdout) == [2] * len(claims)
    assert done.stderr.count("Restore it from a copy") == len(claims)


def test_a_huge_file_or_one_of_another_kind_is_refused(tmp_path):
    path = tmp_path / "a.maskgan"
    path.write_text("hello")
    with pytest.raises(UserError, match="not a model file"):
        open_model(path)
    with path.open("wb") as file:
        file.truncate(5 << 30)  # Sparse: it takes no room.
    with pytest.raises(UserError, match="limit of 4 GB"):
        open_model(path)


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_is_refused_or_harmless(model, content, tmp_path_factory, where, cut):
    at = int(where * len(content))
    path = tmp_path_factory.mktemp("damaged") / "a.maskgan"
    path.write_bytes(content[:at] if cut else content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
    try:
        opened = open_model(path)
    except UserError:
        return
    helpers.assert_same_arrays(opened.weights, model.weights)
    assert opened.vocabulary == model.vocabulary


def test_half_stores_matrices_in_16_bits_unless_they_would_overflow(model, content, tmp_path):
    weights = {**model.weights, "huge": np.full((2, 2), 1e6, np.float32), "counts": np.full(2, 2049, np.float32)}
    path = write_model_file(dataclasses.replace(model, weights=weights), tmp_path / "a.maskgan", half=True)
    assert len(members(path.read_bytes())["weights.safetensors"]) < 0.9 * len(members(content)["weights.safetensors"])
    for name, array in open_model(path).weights.items():
        is_halved = array.ndim > 1 and name != "huge"
        assert array.dtype == weights[name].dtype
        np.testing.assert_array_equal(array, weights[name].astype(np.float16) if is_halved else weights[name])


def test_export_says_what_half_changes_and_stores_a_description(cli, tmp_path):
    flags = [f"--model={RELEASED / 'finished'}", "--half", "--description=For reviews."]
    report = json.loads(cli("export", *flags, f"--output={tmp_path}/a.maskgan", "--json").out)
    assert report["fills_changed"] < 0.1 * report["fills_compared"]
    assert open_model(tmp_path / "a.maskgan").card["description"] == "For reviews."


def test_only_the_scratch_folder_of_a_killed_export_is_removed(tmp_path):
    for name in (".export-killed/fresh", ".export-alive/fresh", ".export-mine/notes"):
        (tmp_path / name).mkdir(parents=True)
    with export._lock(tmp_path / ".export-alive"):
        export._remove_abandoned_scratch(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".export-alive", ".export-mine"]
