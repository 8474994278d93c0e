"""Data in memory gives the corpus that the same records give from a file."""

import contextlib
import io
import json
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from maskgan_tf import Config, Infiller, UserError, errors, evaluate, progress, train
from maskgan_tf.data import cache, memory
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from tests import helpers

TEXTS = helpers.reviews(60)
COLUMNS = {"text": TEXTS, "stars": [len(text) % 2 for text in TEXTS]}


def selected(row_factory, read):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame(COLUMNS).to_sql("reviews", database, index=False)
        database.row_factory = row_factory
        return read(database.execute("SELECT * FROM reviews"))


TABLES = {
    "chunks": lambda: pd.read_csv(io.StringIO(pd.DataFrame(COLUMNS).to_csv(index=False)), chunksize=7),
    "arrow batches": lambda: pa.table(COLUMNS).to_batches(7),
    "arrow reader": lambda: pa.table(COLUMNS).to_reader(7),
    "named tuples": lambda: pd.DataFrame(COLUMNS).itertuples(),
    "a cursor": lambda: selected(None, lambda cursor: list(memory.rows(cursor, "data"))),
    "sqlite rows": lambda: selected(sqlite3.Row, list),
    "datasets as pandas": lambda: datasets.Dataset.from_dict(COLUMNS).with_format("pandas"),
    "datasets as numpy": lambda: datasets.Dataset.from_dict(COLUMNS).with_format("numpy"),
    "batches of datasets": lambda: datasets.Dataset.from_dict(COLUMNS).iter(7),
    "other objects beside": lambda: pd.DataFrame(COLUMNS).assign(file=Path("a"), image=b"\xff"),
    "mapping": lambda: COLUMNS,
    "rows": lambda: pd.DataFrame(COLUMNS).to_dict("records"),
    "pandas with a missing row": lambda: pd.DataFrame(COLUMNS).reindex(range(61)),
    "arrow": lambda: pa.table(COLUMNS),
    "datasets": lambda: datasets.Dataset.from_dict(COLUMNS),
    "splits": lambda: datasets.DatasetDict(train=datasets.Dataset.from_dict(COLUMNS)),
    "tf.data": lambda: tf.data.Dataset.from_tensor_slices(COLUMNS).batch(7),
}
LISTS = {
    "bytes": lambda: [text.encode() for text in TEXTS],
    "tensor": lambda: tf.constant(TEXTS),
    "arrow chunks": lambda: pa.chunked_array([TEXTS[:7], TEXTS[7:]]).chunks,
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


@pytest.fixture
def _in_python(monkeypatch):
    """A command that an earlier test ran in this process has left messages with flags."""
    monkeypatch.setattr(errors, "is_command_line", False)


@pytest.mark.usefixtures("_in_python")
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([Path("a.txt")], "`data` holds a .*Path.*read its file"),
        ([*TEXTS, 7], "`data` holds 7"),
        ([b"caf\xe9"], "`data` holds bytes that are not UTF-8"),
        ([pd.Series(TEXTS)], "`data` holds a list"),
        (list(zip(TEXTS, TEXTS, strict=True)), "`data` holds a list"),
        ({"text": [Path(text) for text in TEXTS]}, "'text' is not text.*`text_field`"),
        ([{"text": ["One", "word"], "tags": [1, 2]}], "'text' is not text"),
    ],
)
def test_no_object_is_learnt_as_its_printout(data, message):
    with pytest.raises(UserError, match=message):
        from_memory(data)


def test_numbers_name_the_columns_of_a_table_with_no_header():
    got = from_memory(pd.DataFrame(COLUMNS).set_axis([0, 1], axis=1), text_field=0, label_field=np.int64(1))
    assert got.fingerprint() == from_memory(COLUMNS, label_field="stars").fingerprint()


def test_the_names_of_a_class_label_are_kept(tmp_path):
    names = ["low", "high"]
    numbered = {"text": [*TEXTS, "It has no class."], "stars": [*COLUMNS["stars"], -1]}
    table = datasets.Dataset.from_dict(numbered).cast_column("stars", datasets.ClassLabel(names=names))
    table.to_parquet(tmp_path / "a.parquet")
    named = [*(names[star] for star in COLUMNS["stars"]), None]
    want = from_memory(numbered | {"stars": named}, label_field="stars")
    corpora = [from_memory(each, label_field="stars") for each in (table, {"train": table}, table.data.table)]
    for got in (*corpora, load_corpus(DataConfig(data_path=tmp_path / "a.parquet", label_field="stars"))):
        assert (got.fingerprint(), set(got.vocabulary.labels)) == (want.fingerprint(), set(names))
    assert list(memory.classes(table["stars"])) == named


def test_a_class_may_be_any_number():
    assert list(memory.classes([0, np.int8(1), 2.0, np.nan, pd.NA, "", True])) == ["0", "1", "2", *[None] * 3, "True"]


def test_numpys_values_bytes_and_missing_cells_mean_what_pythons_do(infiller):
    text = "The plot was ___."
    options = {"label": np.str_("neg"), "ban": np.array(["bad"]), "beam_size": 8.0, "partial": np.True_}
    assert infiller.fill(text.encode(), np.int64(2), **options) == infiller.fill(text, 2, label="neg", ban=["bad"])
    assert infiller.fill(text, label=np.nan) == infiller.fill(text)
    assert infiller.score(text, pd.Series(["good", "bad"])) == infiller.score(text, ["good", "bad"])
    assert infiller.sample(np.int64(2), np.int32(9), b"The", seed=np.int64(1)) == infiller.sample(2, 9, "The", seed=1)
    varied = infiller.augment(pd.Series([TEXTS[0], None]), np.int64(2), labels=pd.Series(["pos", None]), seed=0)
    assert varied == [*infiller.augment(TEXTS[:1], 2, labels=["pos"], seed=0), []]


def test_examples_may_be_any_table(infiller):
    pairs = [("tbe rnusic", "the music")] * 20
    table = pd.DataFrame([*pairs, ("no right side", None)], columns=["Wrong", "Right"])[["Right", "Wrong"]]
    want = infiller.correct("The rnusic was dull.", examples=pairs)
    assert want != infiller.correct("The rnusic was dull.")
    for examples in (table, pa.table(table), table.to_dict("records"), np.array(pairs)):
        assert infiller.correct("The rnusic was dull.", examples=examples) == want


@pytest.mark.usefixtures("_in_python")
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.correct(pd.Series(TEXTS)), "`text` takes one text, and got a Series.*correct_many"),
        (lambda model: model.correct(Path("page.txt")), "`text`.*read its file"),
        (lambda model: list(model.correct_many([Path("page.txt")])), "`texts`.*read its file"),
        (lambda model: model.correct("a", examples=["ab", "cd"]), "`examples` needs"),
        (lambda model: model.correct("a", examples=pd.DataFrame(COLUMNS)), "`examples` needs"),
        (lambda model: model.correct("a", keep=["a"]), "`keep` takes a text"),
        (lambda model: model.looks_real(None), "`text` takes one text, and got None"),
        (lambda model: model.word_probabilities("a", label=["pos"]), "`label` takes"),
        (lambda model: model.fill("___", label=0), "no label '0'"),
        (lambda model: model.fill("___", 0), "^num_fills=0 is not possible"),
        (lambda model: model.fill("___", 1.5), "`num_fills` takes a whole number, and got 1.5"),
        (lambda model: model.fill("___", ban=[1]), "`ban` takes a text, and got 1"),
        (lambda model: model.score("___", [1]), "`fills` holds 1"),
        (lambda model: model.sample("The plot"), "`count` takes a whole number"),
        (lambda model: model.sample(prompt=["The"]), "`prompt` takes one text"),
        (lambda model: model.augment(TEXTS, 0), "`variants` must be.*`share`"),
        (lambda model: model.augment(pd.DataFrame(COLUMNS)), "`texts` takes one column"),
        (lambda model: evaluate(model), "`model` takes"),
        (lambda model: Config().replace(data_path=[Path("a.txt")]), "`data_path` takes a text, and got a list"),
    ],
)
def test_a_refusal_names_the_keyword(infiller, mistake, message):
    with pytest.raises(UserError, match=message):
        mistake(infiller)


@pytest.mark.usefixtures("_in_python")
def test_a_notice_names_the_keyword(infiller):
    assert infiller.results(["The pl[..]."])[0].notices[0].endswith("add notation=leiden.")


def test_a_worker_that_unpickles_prints_none_of_tensorflows_notices(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    script = "import maskgan_tf.library; import tensorflow as tf; tf.constant(1) + 1"
    done = subprocess.run([sys.executable, "-c", script], cwd=helpers.ROOT, capture_output=True, text=True, check=True)
    assert done.stderr == ""


def test_a_slow_start_does_not_count_in_a_bars_estimate(monkeypatch):
    with monkeypatch.context() as patch, progress.WarmedBar(total=1_000, file=io.StringIO()) as bar:
        for seconds, words in ((500.0, 10), (510.0, 90)):
            patch.setattr(progress.time, "monotonic", lambda seconds=seconds: seconds)
            bar.update(words)
        assert re.search("<(.*?),", str(bar))[1] == "01:40"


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
