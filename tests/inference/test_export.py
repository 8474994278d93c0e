import json
import subprocess
import sys

import pytest

from maskgan_tf import Infiller
from maskgan_tf.config import DataConfig
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.inference.export import export
from maskgan_tf.run import Run
from tests import helpers

TEXTS = ["The ___ was <m:1-2>!", "", "no blank", "Café ClC___ " + "the plot was very good " * 5 + "<m:2>"]
FRESH = """
import json, sys
sys.modules["maskgan_tf"] = sys.modules["tensorflow_text"] = None
import tensorflow as tf
for folder in sys.argv[2:]:
    model = tf.saved_model.load(folder)
    texts = model.signatures["serving_default"](text=tf.constant(json.loads(sys.argv[1])))["text"]
    print(json.dumps([text.decode() for text in texts.numpy()]))
"""


def test_a_fresh_process_gives_equal_fills_for_every_tokenizer(text_file, tmp_path):
    expected, folders = [], []
    for settings in [
        *({"tokenizer": name} for name in ("word", "whitespace", "char", "wordpiece")),
        {"token_pattern": "Cl|was|[a-z]"},
    ]:
        vocabulary = load_corpus(DataConfig(data_path=text_file, vocab_size=45, **settings)).vocabulary
        run = helpers.random_run(tmp_path / vocabulary.tokenizer, vocabulary)
        folders.append(run.path / "export")
        export(run, folders[-1], only=["serving_default"])
        expected.append([fills[0].text for fills in Infiller(run).fill_many(TEXTS)])
    done = subprocess.run(
        [sys.executable, "-c", FRESH, json.dumps(TEXTS), *folders], capture_output=True, text=True, check=False
    )
    assert [json.loads(line) for line in done.stdout.splitlines()] == expected, done.stderr


def test_the_other_signatures(trained, infiller, tmp_path, cli):
    import tensorflow as tf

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
        == infiller.sample(1, 9, "The", seed=5)[0]
    )
    ids = {token.decode(): n for n, token in enumerate(call("vocabulary")["tokens"])}
    row = [ids[word] for word in ("the", "plot", "was", "good", ".")]
    assert call("fill_ids", ids=[[*row[:2], -1, *row[3:], -2]])["ids"].tolist() == [[*row, -2]]
    assert call("looks_real", text=["The plot"])["probability"][0] == pytest.approx(
        [p for _, p in infiller.looks_real("The plot")]
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a blank"):
        call("serving_default", text=["<m:0>"])
    assert "already holds" in cli("export", f"--model={trained}", f"--output={trained}", status=2).err


def test_an_export_holds_the_generator_alone(trained, tmp_path):
    import tensorflow as tf

    export(Run(trained), tmp_path / "model", only=["vocabulary"])
    stored = [
        shape
        for name, shape in tf.train.list_variables(str(tmp_path / "model/variables/variables"))
        if name.startswith("weights")
    ]
    assert sorted(stored) == sorted(list(array.shape) for array in Run(trained).model("mle").arrays.values())
