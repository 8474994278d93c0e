"""Data in memory gives the corpus that the same records give from a file."""

import json

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from maskgan_tf import Config, Infiller, UserError, train
from maskgan_tf.data import cache, memory
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from tests import helpers

TEXTS = helpers.reviews(60)
COLUMNS = {"text": TEXTS, "stars": [len(text) % 2 for text in TEXTS]}
TABLES = {
    "mapping": lambda: COLUMNS,
    "rows": lambda: pd.DataFrame(COLUMNS).to_dict("records"),
    "pandas with a missing row": lambda: pd.DataFrame(COLUMNS).reindex(range(61)),
    "arrow": lambda: pa.table(COLUMNS),
    "datasets": lambda: datasets.Dataset.from_dict(COLUMNS),
    "splits": lambda: datasets.DatasetDict(train=datasets.Dataset.from_dict(COLUMNS)),
    "tf.data": lambda: tf.data.Dataset.from_tensor_slices(COLUMNS).batch(7),
}
LISTS = {
    "list": lambda: [*TEXTS, None],
    "generator": lambda: iter(TEXTS),
    "series": lambda: pd.Series([*TEXTS, pd.NA], dtype="string"),
    "array": lambda: np.array(TEXTS),
    "tf.data": lambda: tf.data.Dataset.from_tensor_slices(TEXTS),
}


def from_memory(data, **settings):
    with memory.provided(data), cache.bypassed():
        return load_corpus(DataConfig(data_set="memory", **settings))


@pytest.mark.parametrize("kind", TABLES)
def test_a_table(tmp_path, kind):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "a.csv", index=False)
    want = load_corpus(DataConfig(data_path=tmp_path / "a.csv", label_field="stars"))
    got = from_memory(TABLES[kind](), label_field="stars")
    assert (got.fingerprint(), got.vocabulary) == (want.fingerprint(), want.vocabulary)


@pytest.mark.parametrize("kind", LISTS)
def test_a_list_of_texts(tmp_path, kind):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    assert (
        from_memory(LISTS[kind]()).fingerprint() == load_corpus(DataConfig(data_path=tmp_path / "a.txt")).fingerprint()
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: train(pd.DataFrame(COLUMNS)), r"Infiller\.train\(data\)"),
        (lambda: train(Config(), max_minutes=2), r"replace\(max_minutes"),
        (lambda: Config(data_path="a.txt"), r"Config\(\)\.replace\(data_path="),
        (lambda: Config("a.txt"), "whole sections"),
        (lambda: Infiller.train(TEXTS, max_minute=2), "Did you mean max_minutes"),
        (lambda: Infiller.train(COLUMNS, text_field="txt"), "txt"),
        (lambda: Infiller.train({"text": TEXTS, "stars": [1]}), "differ in length"),
        (lambda: Infiller.train(7), "holds no texts"),
        (lambda: Infiller.train("The plot was good."), "no file or folder"),
    ],
)
def test_a_mistake_gets_a_sentence(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()


def test_a_column_is_filled_cell_by_cell_with_its_labels(infiller):
    table = pd.DataFrame(
        {"t": ["The plot was ___.", None, "The plot was ___.", "___"], "mood": ["POS", "pos", "neg", "neq"]}
    )
    good, missing, bad, mislabelled = infiller.results(table.t, labels=table.mood)
    assert good.fills[0].blanks[0] in ("good", "great")
    assert bad.fills[0].blanks[0] in ("bad", "dull")
    assert (missing.error, "Did you mean neg?" in mislabelled.error) == ("The text is missing.", True)
    assert [fills[0].text for fills in infiller.fill_many(table.t[::2], labels=["pos", "neg"])] == [
        each.fills[0].text for each in (good, bad)
    ]
    for mistake, message in [
        (lambda: list(infiller.fill_many(table[["t"]])), "this is a table"),
        (lambda: infiller.results(table.t, labels=["pos"]), "differ in number"),
        (lambda: infiller.fill("___", temprature=1), "Did you mean temperature"),
        (lambda: infiller.fill(table.t), "one text"),
    ]:
        with pytest.raises(UserError, match=message):
            mistake()


def test_text_stays_text_in_a_notebook_and_reprs_are_short(infiller):
    text = "<script>x</script> $1 $2 & The plot ___ g0od." + " The plot was good." * 9
    results = infiller.results([text, "<m:0> <b>"])
    for shown in (results, results[0], results[0].fills[0], infiller.fill(text), infiller.correct(text)):
        html = shown._repr_html_()
        assert "<mark>" in html
        assert "<script>" not in html
        assert "<b>" not in html
        assert "$1" not in html
    assert max(map(len, map(repr, [results[0], results[0].fills[0], infiller.correct(text), infiller]))) < 160


def test_a_table_is_written_back_with_its_other_cells(trained, tmp_path, cli):
    form = 'id;text;note\r\n007;The plot {} good.;"a;b"\r\n2;<m:0>;x\r\n'
    (tmp_path / "t.csv").write_bytes(form.format("___").encode())
    flags = [f"--model={trained}", f"--input={tmp_path}/t.csv", "--text_field=text"]
    assert "line 3" in cli("infill", *flags, f"--output={tmp_path}/filled.csv", status=2).err
    assert (tmp_path / "filled.csv").read_bytes() == form.format("was").encode()
    assert "would write over" in cli("infill", *flags, f"--output={tmp_path}/t.csv", status=2).err
    (tmp_path / "t.jsonl").write_text('{"text": "The plot ___ good.", "id": 1}\n')
    cli("infill", f"--model={trained}", f"--input={tmp_path}/t.jsonl", f"--output={tmp_path}/filled.jsonl")
    assert json.loads((tmp_path / "filled.jsonl").read_text()) == {"text": "The plot was good.", "id": 1}
