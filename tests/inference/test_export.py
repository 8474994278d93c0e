import json
import resource
import signal
import subprocess
import sys

import pytest
import tensorflow as tf

from maskgan_tf import UserError
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.inference.graph.export import export
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.run import Run
from tests import helpers

TEXTS = ["The ___ was <m:1-2>!", "", "no blank", "Café ClC<m> <w:w?s> " + "the plot was very good " * 5 + "<m:2>"]
FRESH = """
import json, sys
sys.modules.update(dict.fromkeys(["maskgan_tf", "tensorflow_text", "matplotlib", "pandas", "scipy", "sklearn"]))
import tensorflow as tf
for folder in sys.argv[2:]:
    model = tf.saved_model.load(folder)
    texts = model.signatures["serving_default"](text=tf.constant(json.loads(sys.argv[1])))["text"]
    print(json.dumps([text.decode() for text in texts.numpy()]))
"""
TOKENIZERS = [{"token_pattern": "Cl|was|[a-z]"}]
TOKENIZERS += [{"tokenizer": name} for name in ("wordpiece", "word", "whitespace", "char")]


def test_a_fresh_process_gives_equal_fills_for_every_tokenizer(text_file, tmp_path):
    exports = []
    wanted = []
    for number, settings in enumerate(TOKENIZERS):
        vocabulary = load_corpus(DataConfig(data_path=text_file, vocab_size=45, **settings)).vocabulary
        run = helpers.random_run(tmp_path / f"run{number}", vocabulary)
        exports.append(tmp_path / f"export{number}")
        export(open_model(run.path), exports[-1], only=["serving_default"])
        wanted.append([fills[0].text for fills in helpers.eager_infiller(run.path).fill_many(TEXTS)])
    command = [sys.executable, "-c", FRESH, json.dumps(TEXTS), *exports]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()] == wanted


def test_the_other_signatures(trained, infiller, tmp_path, cli):
    cli("export", f"--model={trained}", f"--output={tmp_path}", "--version=3", "--with_discriminator")
    model, text = tf.saved_model.load(str(tmp_path / "3")), "The ___ was <m:1-2>."

    def call(name, **inputs):
        return {
            k: v.numpy() for k, v in model.signatures[name](**{k: tf.constant(v) for k, v in inputs.items()}).items()
        }

    fills, want = call("fills", text=[text], num_fills=3), infiller.fill(text, 3)
    assert [[b.decode() for b in blanks] for blanks in fills["blanks"][0]] == [fill.blanks for fill in want]
    assert fills["score"][0] == pytest.approx([fill.score for fill in want])
    drawn = call("sample_fills", text=[text], temperature=2.0, seed=5)["text"][0].decode()
    assert drawn == infiller.fill(text, temperature=2.0, seed=5)[0].text
    assert (
        call("sample", prompt=["The"], length=9, temperature=1.0, seed=5)["text"][0].decode()
        == infiller.sample(1, 9, "The", temperature=1.0, seed=5)[0]
    )
    ids = {token.decode(): n for n, token in enumerate(call("vocabulary")["tokens"])}
    row = [ids[word] for word in ("the", "plot", "was", "good", ".")]
    assert call("fill_ids", ids=[[*row[:2], -1, *row[3:], -2]])["ids"].tolist() == [[*row, -2]]
    assert call("looks_real", text=["The plot"])["probability"][0] == pytest.approx(
        [p for _, p in infiller.looks_real("The plot")]
    )
    assert call("serving_default", text=["The pl___ was g___d."])["text"][0] == b"The plot was good."
    assert call("serving_default", text=tf.constant([], tf.string))["text"].shape == (0,)
    assert len(set(call("sample", prompt=[""] * 9, length=9, temperature=2.0, seed=5)["text"])) > 5

    ranked = call("ranked_fills", text=[text, "<m:0>", text, text, "zz___"], num_fills=[3, 1, -1, 20, 1])
    assert ranked["count"].tolist() == [3, 0, 0, 20, 0]
    assert [bool(error) for error in ranked["error"]] == [False, True, True, False, True]
    assert [each.decode() for each in ranked["text"][0] if each] == [fill.text for fill in want]
    assert ranked["probability"][0, :3] == pytest.approx([fill.probability for fill in want], rel=1e-4)
    assert {len(output) for output in ranked.values()} == {5}

    for name, inputs, message in [
        ("serving_default", {"text": ["___", "<m:0>"]}, "Row 1: <m:0> is not a blank"),
        ("serving_default", {"text": ["zz___"]}, "Row 0: No word"),
        ("fills", {"text": [text], "num_fills": -1}, "num_fills must"),
        ("sample", {"prompt": [""], "length": 0, "temperature": 1.0, "seed": 0}, "length must"),
        ("sample_fills", {"text": [text], "temperature": float("nan"), "seed": 0}, "temperature must"),
        ("fill_ids", {"ids": [[9999]]}, "ids must"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            call(name, **inputs)


def test_only_an_earlier_export_is_replaced(trained, tmp_path):
    def write(name):
        export(open_model(trained), tmp_path / name, only=["vocabulary"])

    write("ours")
    write("ours")
    tf.saved_model.save(tf.Module(), str(tmp_path / "theirs"))
    (tmp_path / "site/assets").mkdir(parents=True)
    for notes in ("site/assets/notes.txt", "ours/assets/notes.txt", "notes.txt"):
        (tmp_path / notes).write_text("x")
    before = sorted(tmp_path.rglob("*"))
    for name in ("site", "ours", "theirs", "notes.txt"):
        with pytest.raises(UserError, match="did not make"):
            write(name)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_full_disk_is_a_message_and_keeps_the_earlier_export(trained, tmp_path, cli):
    arguments = ["export", f"--model={trained}", f"--output={tmp_path}/model", "--signatures=vocabulary"]
    cli(*arguments)
    before = sorted(tmp_path.rglob("*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        printed = cli(*arguments, status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "File too large. Check the path and the free disk space" in printed.err
    assert sorted(tmp_path.rglob("*")) == before


def test_a_model_file_goes_wherever_a_run_does(trained, tmp_path, cli):
    file = tmp_path / "reviews.maskgan"
    cli("export", f"--model={trained}", f"--output={file}")
    assert cli("infill", f"--model={file}", "The plot ___ good.").out == "The plot was good.\n"
    cli("export", f"--model={file}", f"--output={tmp_path}/model", "--signatures=vocabulary")
    assert "which this command reads" in cli("export", f"--model={file}", f"--output={file}", status=2).err
    assert "for a SavedModel" in cli("export", f"--model={trained}", f"--output={file}", "--version=1", status=2).err


def test_an_export_holds_the_generator_alone(trained, tmp_path):
    export(open_model(trained), tmp_path / "model", only=["vocabulary"])
    stored = [
        shape
        for name, shape in tf.train.list_variables(str(tmp_path / "model/variables/variables"))
        if name.startswith("weights")
    ]
    assert sorted(stored) == sorted(list(array.shape) for array in Run(trained).model("mle").arrays.values())
