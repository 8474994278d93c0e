import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Infiller, UserError, files
from maskgan_tf.inference.correction import corrector
from maskgan_tf.store.loading import open_model
from tests import helpers, tiny_bert

WRONG = "The actlng was very g0od."
RIGHT = "The acting was very good."


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        (WRONG, RIGHT),
        ("THE ACTLNG WAS GOOD.", "THE ACTING WAS GOOD."),
        ("Theplot was ve ry good.", "The plot was very good."),
        ("The end- ing was good.", "The ending was good."),
        ("The end-\ning was good.", "The end-\ning was good."),
        ("The end-\r\nlng was  good!", "The end-\r\ning was  good!"),
        ("The plot was bad bnd the music was dull.", "The plot was bad and the music was dull."),
        ("The plot was 1000.", "The plot was 1000."),
        ("The ending's plot was 5ft.", "The ending's plot was 5ft."),
        ("", ""),
    ],
)
def test_words_are_mended_split_and_joined(infiller, wrong, right):
    correction = infiller.correct(wrong)
    assert correction.text == right
    for change in correction.changes:
        assert wrong[change.start : change.end] == change.was
        assert (change.now, change.probability) == (change.alternatives[0].text, change.alternatives[0].probability)


def test_a_real_word_in_the_wrong_place_and_a_speck_are_caught_once_examples_show_them(infiller):
    examples = [("the bad was l good", "the and was good"), ("and was good", "and was good")] * 200
    texts = ["The plot was good bad the music was great.", "The plot was l good.", "The music l was great."]
    want = ["The plot was good and the music was great.", "The plot was good.", "The music was great."]
    assert [each.text for each in infiller.correct_many(texts, examples, threshold=0.25)] == want
    assert [each.text for each in infiller.correct_many(texts, threshold=0.25)] == texts


def test_keep_and_threshold_leave_words_alone(infiller):
    assert infiller.correct(WRONG, keep=r"act\w+").text == "The actlng was very good."
    cautious = infiller.correct(WRONG, threshold=1.0)
    assert (cautious.text, [doubt.now for doubt in cautious.doubts]) == (WRONG, ["acting", "good"])


def test_a_document_teaches_its_edits_and_its_own_words(infiller):
    scanned = [text.replace("d", "cl") for text in helpers.reviews(150)]

    def probability(text, others):
        (*_, last) = infiller.correct_many([*others, text], threshold=0.01)
        return sum(change.probability for change in last.changes)

    assert probability("The music was loucl.", scanned) > probability("The music was loucl.", []) + 0.1
    named = ["The Plover was good.", "The plot was Plover."] * 10
    assert probability("The Plover was bad.", named) <= probability("The Plover was bad.", [])
    assert probability("The Plover was bad.", named) < 0.5


@given(
    st.lists(
        st.sampled_from(["plot", "pl0t", "was", "The", " ", " ", "\n", "-\n", ".", "é", "😀", "\t", "x"]), max_size=12
    )
)
def test_only_the_listed_changes_are_made_and_lines_stay(infiller, parts):
    text = "".join(parts)
    correction = infiller.correct(text, threshold=0.2)
    for change in reversed(correction.changes):
        assert text[change.start : change.end] == change.was != change.now
        text = text[: change.start] + change.now + text[change.end :]
    assert text == correction.text
    assert text.count("\n") == parts.count("\n") + parts.count("-\n")


def test_a_long_input_is_read_a_part_at_a_time(infiller, monkeypatch):
    monkeypatch.setattr(corrector, "_CHARACTERS_A_DOCUMENT", 100)
    texts = iter([WRONG] * 50)
    assert next(infiller.correct_many(texts)).text == RIGHT
    assert len(list(texts)) > 40
    assert infiller.correct(f"{WRONG}\n" * 8).text == f"{RIGHT}\n" * 8


def test_a_published_model_corrects_and_one_of_pieces_is_refused(tmp_path):
    bert = Infiller(open_model(f"hf://{tiny_bert.write(tmp_path / 'bert')}"), eager_calls=99)
    assert bert.correct("the mus- ic was good").text == "the music was good"
    run = helpers.random_run(tmp_path / "run", helpers.letters(tokenizer="char"))
    with pytest.raises(UserError, match="whole words"):
        Infiller.load(run.path).correct("abc")


@pytest.fixture
def correct(trained, infiller, cli, monkeypatch, tmp_path):
    """The command, with the graphs that other tests have traced."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("maskgan_tf.inference.infiller.Infiller", lambda *_, **__: infiller)
    return lambda *flags, **options: cli("correct", f"--model={trained}", *flags, **options)


@pytest.mark.parametrize(
    ("name", "form", "encoding"),
    [
        ("a.txt", "\ufeff{0}\r\n\r\n  {0}", "utf-8"),
        ("a.txt", "\ufeff{0}\n", "utf-16-le"),
        ("a.csv", 'A title\r\nid;text;note\r\n1;"{0}";=1+1\r\n\r\n2;{0};"x\r\ny"\r\n', "utf-8"),
        ("a.tsv", "text\tcopy\n{0}\tThe actlng\n", "utf-8"),
        ("a.jsonl", '{{"text": "{0}", "id": 1}}\n', "utf-8"),
    ],
)
def test_a_file_comes_back_byte_for_byte_but_for_the_mended_words(correct, cli, tmp_path, name, form, encoding):
    (tmp_path / name).write_bytes(form.format(WRONG).encode(encoding))
    correct(f"--input={name}", "--output=out", "--changes=changes.csv")
    assert (tmp_path / "out").read_bytes() == form.format(RIGHT).encode(encoding)
    cli("correct", f"--input={name}", "--apply=changes.csv", "--output=again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "out").read_bytes()


def test_arguments_standard_input_json_and_a_folder(correct, tmp_path, monkeypatch):
    assert correct(WRONG, "The plot was bad.").out == f"{RIGHT}\nThe plot was bad.\n"
    assert [change["now"] for change in json.loads(correct(WRONG, "--json").out)["changes"]] == ["acting", "good"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(WRONG.encode())))
    assert correct().out == RIGHT
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/deep/a.txt").write_text(WRONG)
    (tmp_path / "in/b.txt.gz").write_bytes(gzip.compress(WRONG.encode()))
    (tmp_path / "in/empty.txt").touch()
    (tmp_path / "in/scan.png").touch()
    assert "left out" in correct("--input=in", "--output=out").err
    assert (
        (tmp_path / "out/deep/a.txt").read_text()
        == gzip.decompress((tmp_path / "out/b.txt.gz").read_bytes()).decode()
        == RIGHT
    )
    assert (tmp_path / "out/empty.txt").read_text() == ""


def test_it_never_writes_over_its_input(correct, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("in/a.txt", "notes.csv"):
        (tmp_path / name).write_text(WRONG)
    for flags in (
        ["--input=in/a.txt", "--output=in/../in/a.txt"],
        ["--input=in/a.txt", "--changes=in/a.txt"],
        ["--input=in/a.txt", "--changes=notes.csv"],
        ["--input=in/a.txt", "--changes=x.csv", "--output=x.csv"],
        ["--input=in", "--output=in/out"],
        ["--input=in"],
        ["--input=in/a.txt", "--output=missing/../in/a.txt"],
        ["--input=in", "--output=out", "--changes=out/a.txt"],
        ["--input=in", "--output=out", "--changes=in/changes.csv"],
        ["--input=in/a.txt", "--examples=notes.csv"],
    ):
        correct(*flags, status=2)
    assert {path.read_text() for path in tmp_path.rglob("*.*")} == {WRONG}


def test_no_file_of_a_folder_replaces_another_or_what_it_links_to(correct, tmp_path):
    for name in ("in/data.csv", "in/data.xlsx", "originals/a.txt"):
        files.write_text(tmp_path / name, f"text\n{WRONG}\n")
    assert "two different results" in correct("--input=in", "--output=out", status=2).err
    (tmp_path / "in/data.xlsx").unlink()
    (tmp_path / "in/a.txt").symlink_to(tmp_path / "originals/a.txt")
    assert "would write over in/a.txt" in correct("--input=in", "--output=originals", status=2).err
    assert sorted(path.name for path in tmp_path.glob("o*/*")) == ["a.txt"]


def test_only_a_list_that_nobody_has_edited_is_written_again(correct, tmp_path):
    path = tmp_path / "changes.csv"
    correct(WRONG, "--changes=changes.csv")
    correct(WRONG, "--changes=changes.csv", "--threshold=0.5")
    path.write_bytes(reviewed := path.read_bytes().replace(b",yes,", b",no,", 1))
    assert "has been edited" in correct(WRONG, "--changes=changes.csv", status=2).err
    assert "is a list of changes" in correct(WRONG, "--output=changes.csv", status=2).err
    assert path.read_bytes() == reviewed


def test_an_edited_list_is_applied_unless_the_text_has_changed(correct, cli, tmp_path):
    (tmp_path / "a.txt").write_text(f"The plot was bad.\n{WRONG}\n")
    correct("--input=a.txt", "--changes=changes.csv")
    first, second = csv.DictReader(io.StringIO((tmp_path / "changes.csv").read_text("utf-8-sig")))
    assert [first[name] for name in ("line", "column", "was", "now")] == ["2", "5", "actlng", "acting"]
    assert "The [actlng] was" in first["context"]

    def apply(*rows, status=0):
        with (tmp_path / "edited.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, first, delimiter=";")  # As a spreadsheet may save it.
            writer.writeheader()
            writer.writerows(rows)
        return cli("correct", "--input=a.txt", "--apply=edited.csv", status=status)

    edited = apply(first | {"now": "ending"}, second | {"apply": "No"}, {"line": 1.0, "was": "bad", "now": "dull"})
    assert edited.out == "The plot was dull.\nThe ending was very g0od.\n"
    refused = apply(first, second | {"column": "3"}, status=2)
    assert (refused.out, "line 3: line 2 of the text" in refused.err) == ("", True)
    (tmp_path / "a.txt").write_text(f"The plot was good.\n{WRONG}\n")
    assert "has changed since" in apply(first, status=2).err
    (tmp_path / "empty.csv").touch()
    assert "is empty" in cli("correct", "--input=a.txt", "--apply=empty.csv", status=2).err


def test_check_lists_the_changes_of_its_files_and_sets_the_status(correct, tmp_path):
    files.write_text(tmp_path / "docs/a.md", f"# Title\n\n`actlng` {WRONG}\n")
    files.write_text(tmp_path / "b.txt", RIGHT)
    listed = "docs/a.md:3:14: actlng -> acting\ndocs/a.md:3:30: g0od -> good\n"
    assert (
        correct("--check", "b.txt", "docs", status=1).out == correct("--check", "--input=docs", status=1).out == listed
    )
    assert correct("--check", "b.txt").out == ""
    assert "missing.txt" in correct("--check", "b.txt", "missing.txt", status=2).err
    (tmp_path / "words.txt").write_text("actlng\ng0od\n")
    correct("--check", "docs", "--words=words.txt")
    correct("--check", "b.txt", "--output=c.txt", status=2)
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["a.md", "b.txt", "words.txt"]


def test_truth_gives_the_errors_before_and_after_and_the_best_threshold(correct, tmp_path):
    for name, text in {"in/1.md": WRONG, "in/2.md": WRONG, "true/1.gt.txt": RIGHT.replace(" ", "\r\n")}.items():
        files.write_text(tmp_path / name, text)
    said = correct("--input=in", "--output=out", "--truth=true").err
    assert "5 words in 1 file. Word errors: 2 before, and 0 after, which is 100% fewer." in said
    assert "--threshold=0.9, with 0" in correct("--input=in/1.md", "--truth=true", "--threshold=1").err
    assert "No threshold leaves fewer" in correct("--input=in/1.md", "--truth=in/2.md").err
    (tmp_path / "t.csv").write_text(f"Wrong;Right\n{WRONG};{RIGHT}\n")
    assert "2 before, and 0 after" in correct("--input=t.csv", "--text_field=wrong", "--truth=t.csv").err
    assert "transcription of the input" in correct("Something else entirely.", "--truth=true/1.gt.txt", status=2).err
    assert "write over" in correct("--input=in/1.md", "--truth=true", "--output=true/1.gt.txt", status=2).err


def test_noisy_training_does_not_learn_a_misreading_and_resumes_if_the_mending_changes(cli, tmp_path, monkeypatch):
    texts = [text.replace("The", "Tbe") if number % 3 else text for number, text in enumerate(helpers.reviews(120))]
    (tmp_path / "scans.txt").write_text("\n".join(texts))
    given = [f"--data_path={tmp_path}/scans.txt", f"--base_directory={tmp_path}/run", "--rnn_size=8", "--stages=mle"]
    assert "'Tbe' for 'The'" in cli("train", *given, "--noisy", "--mle_steps=2").err
    assert "tbe" not in open_model(tmp_path / "run").vocabulary.tokens
    corrected = cli("correct", f"--model={tmp_path}/run", f"--input={tmp_path}/scans.txt").out
    assert corrected == "\n".join(helpers.reviews(120))

    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("maskgan_tf.inference.correction.noisy.mended", iter)
    assert "resumes at step 2" in cli("train", *given, "--mle_steps=3").err
    (tmp_path / "scans.txt").write_text("\n".join(texts[1:]))
    assert "another corpus" in cli("train", *given, "--mle_steps=4", status=2).err
