import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Infiller, UserError
from maskgan_tf.cli.commands import sample
from maskgan_tf.data.fingerprints import Originals, fingerprint, packed
from maskgan_tf.inference.writing.rows import _Classifier
from tests import helpers

RECORD = "I have been waiting two weeks for my new card to come and nobody answers"


@pytest.mark.parametrize(
    ("text", "is_near"),
    [
        (RECORD.upper() + "!", True),
        (RECORD.replace("two", "three").replace("come", "arrive"), True),
        ("Hello there, waiting two weeks for my new card to reach my house in town", True),
        ("Hello there, two weeks for my new card to reach my house in town", False),
        ("and nobody answers so where is my money then", False),
        ("", False),
    ],
)
def test_what_a_near_copy_is(text, is_near):
    assert Originals(packed([RECORD, "so where is my money", "?"])).has_near(fingerprint(text)) == is_near


@given(st.lists(st.text(), max_size=4), st.text())
def test_every_record_with_a_word_is_known_again(others, text):
    assert Originals(packed([*others, text])).similarity(fingerprint(text)) == bool(fingerprint(text))


def test_a_text_with_the_words_of_another_class_is_dropped_and_a_doubtful_one_is_read_under_both():
    examples = {"lost_card": ["where is it"], "refund": ["my money back"], "pin": ["where is my code"]}
    texts = ["I lost it", "I want a refund", "where is it", "nothing known"]
    candidates = _Classifier(examples, {}).candidates(texts, "lost_card")
    assert list(candidates) == ["I lost it", "where is it", "nothing known"]
    assert candidates["where is it"].rivals == ["pin", "refund"]
    assert list(_Classifier(examples, {}).candidates(texts, "lost_card", share=0.5)) == ["I lost it", "where is it"]


def test_real_rows_outweigh_draws():
    drawn = {"lost": ["money back"] * 3, "refund": ["other words"] * 3}
    assert _Classifier(drawn, {}).candidates(["money back"], "lost")
    assert not _Classifier(drawn, {"lost": ["gone"], "refund": ["money back"]}, 16).candidates(["money back"], "lost")


def test_the_next_row_is_the_one_that_the_kept_rows_teach_least():
    draws = {"lost": ["card gone", "card stolen"] * 2, "refund": ["money back"] * 4}
    candidates = _Classifier(draws, {}).candidates(["card gone", "card stolen"], "lost")
    for kept, wanted in [("card gone", "card stolen"), ("card stolen", "card gone")]:
        assert _Classifier({"lost": [kept], "refund": ["money back"]}, {}).least_known(candidates, "lost")[0] == wanted


def test_a_lone_class_has_no_rival():
    assert _Classifier({"only": ["a text"]}, {}).candidates(["another"], "only")["another"].rivals == []


def test_rows_are_whole_new_and_of_their_label(infiller):
    # It is cool enough that the toy model ends each record with its sentence.
    rows = infiller.sample_table(3, prompt="Well, all of it was", seed=0, temperature=0.6)
    assert {row["label"] for row in rows} == {"pos", "neg"}
    assert all(row["text"].endswith(".") for row in rows)
    assert all(("good" in row["text"] or "great" in row["text"]) == (row["label"] == "pos") for row in rows)
    texts = [row["text"] for row in rows]
    again = infiller.sample_table(3, prompt="Well, all of it was", seed=0, exclude=texts, label="POS")
    assert not any(row["text"] in texts or row["label"] != "pos" for row in again)


def test_a_model_that_can_only_copy_writes_fewer_rows_and_says_so(infiller, caplog):
    assert infiller.sample_table(2, label="pos", temperature=0.05, seed=0) == []
    assert "Wrote 0 of the 2 rows" in caplog.text


def test_a_model_file_says_that_it_cannot_tell_copies(infiller, tmp_path, caplog):
    rows = helpers.eager_infiller(infiller.save(tmp_path / "a.maskgan")).sample_table(1, label="pos", seed=0)
    assert len(rows) == 1
    assert "may copy them" in caplog.text


def test_the_command_writes_pythons_table_and_replaces_no_edited_one(trained, infiller, tmp_path, cli):
    flags = ["sample", f"--model={trained}", "--per_label=1", "--prompt=Well, all of it was", "--seed=0"]
    cli(*flags, f"--output={tmp_path}/rows.csv")
    written = (tmp_path / "rows.csv").read_text()
    assert list(csv.DictReader(io.StringIO(written))) == infiller.sample_table(1, None, "Well, all of it was", seed=0)
    (tmp_path / "rows.csv").write_text(written + "mine,pos\n")
    assert "nobody has edited" in cli(*flags, f"--output={tmp_path}/rows.csv", status=2).err
    assert ".csv file" in cli(*flags, f"--output={tmp_path}/rows.xlsx", status=2).err
    assert "--count is not for a table" in cli(*flags, "--count=3", status=2).err


def test_no_cell_runs_in_a_spreadsheet():
    assert sample._as_csv([{"text": '=A1, "b"', "label": "+44"}]) == 'text,label\n"\'=A1, ""b""",+44\n'


def test_a_model_without_labels_is_refused(tmp_path):
    unlabelled = Infiller.load(helpers.random_run(tmp_path / "run", helpers.letters()).path)
    with pytest.raises(UserError, match="needs a model with labels"):
        unlabelled.sample_table(1)
