"""Correcting documents, and training on them."""

import csv
import json

import openpyxl
import pytest

from maskgan_tf import Config
from maskgan_tf.data.sources import open_source
from maskgan_tf.documents import readers
from maskgan_tf.store import migrations
from tests.documents import samples

WRONG = [["The", "mu", "sic", "was", "very", "good."], ["The", "plot", "wasgood."]]
RIGHT = "The music was very good.\nThe plot was good."


def test_every_format_in_a_folder_gets_the_same_words_and_the_list_gives_them_again(trained, cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, made in samples.FILES.items():
        (tmp_path / "in" / name).write_bytes(made(WRONG).encode())
    (tmp_path / "in/mets.xml").write_text("<mets/>")
    given = [f"--input={tmp_path}/in", "--text_field=text"]
    printed = cli("correct", f"--model={trained}", *given, f"--output={tmp_path}/out", f"--changes={tmp_path}/list.csv")
    assert "1 files of" in printed.err
    got = {name: samples.texts_of(samples.TextFile(tmp_path / "out" / name, {})) for name in samples.FILES}
    assert got == dict.fromkeys(samples.FILES, [RIGHT])

    with (tmp_path / "list.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["was"], row["id"]) for row in csv.DictReader(file) if row["file"] == "a.alto.xml"]
    assert rows == [("mu sic", "w0_1"), ("wasgood", "w1_2")]
    cli("correct", *given, f"--apply={tmp_path}/list.csv", f"--output={tmp_path}/again")
    for name in samples.FILES:
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / "out" / name).read_bytes()


def test_a_listed_change_to_markup_is_refused(cli, tmp_path):
    (tmp_path / "a.html").write_text("<p>Run <code>tbe</code>.")
    (tmp_path / "list.csv").write_text("line,was,now\n1,tbe,the\n")
    printed = cli("correct", f"--input={tmp_path}/a.html", f"--apply={tmp_path}/list.csv", status=2)
    assert "line 2: this change would alter the file's markup" in printed.err


def test_tags_and_placeholders_in_a_plain_text_stay(infiller):
    text = r"The <u>mu</u> sic was {veri} good.\nThe plot wasgood. `plat` <b>%s</b>"
    correction = infiller.correct(text)
    assert correction.text == r"The <u>mu</u>sic was {veri} good.\nThe plot was good. `plat` <b>%s</b>"
    assert [text[each.start : each.end] for each in correction.changes] == [each.was for each in correction.changes]
    assert infiller.correct(text, keep="<u>.*?</u>").changes[0].was == "wasgood"


def test_the_engines_confidence_and_alternatives_count(infiller):
    def chances(attributes, children=""):
        source = samples.alto([["The", "plot", "was", "gxxd."]])
        source = source.replace('WC="0.5" CONTENT="gxxd."/>', f'{attributes} CONTENT="gxxd.">{children}</String>')
        (correction,) = infiller.correct_passages(readers.read(source, "xml", "a"), threshold=0.01)
        return {each.text: each.probability for each in correction.changes[0].alternatives}

    assert chances('WC="0.1"')["good"] > chances('WC="0.99"')["good"]
    assert chances("", "<ALTERNATIVE>good.</ALTERNATIVE>")["good"] > chances("")["good"]


def test_a_workbook_says_what_its_copy_lacks(trained, cli, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["text", "n"], ["The plot wasgood.", "=1+1"]):
        workbook.active.append(row)
    workbook.create_sheet("Notes").append(["More"])
    workbook.save(tmp_path / "a.xlsx")
    printed = cli("correct", f"--model={trained}", f"--input={tmp_path}/a.xlsx", f"--output={tmp_path}/a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8") == "\ufefftext,n\nThe plot was good.,\n"
    assert all(words in printed.err for words in ("no formulas or formatting", "not 'Notes'", "no stored value"))


def test_variants_of_a_document_keep_its_code(trained, cli, tmp_path):
    (tmp_path / "a.md").write_text("The **plot** was `good` and the music was bad.\n")
    printed = cli("infill", f"--model={trained}", f"--input={tmp_path}/a.md", "--augment=3", "--json", "--seed=0")
    assert ["`good`" in json.loads(line)["text"] for line in printed.out.splitlines()] == [True] * 3


@pytest.mark.parametrize(("version", "records"), [(2, ["# A *title*"]), (3, ["On Saturday", "A title"])])
def test_training_reads_a_folders_documents_unless_the_run_began_without_them(tmp_path, version, records):
    (tmp_path / "1.xml").write_text(samples.alto([["On", "Sat-"], ["urday"]]))
    (tmp_path / "2.md").write_text("# A *title*\n")
    (tmp_path / "mets.xml").write_text("<mets/>")
    config = Config().replace(**migrations.settings({"data_path": str(tmp_path)}, version))
    assert [record.text for record in open_source(config.data).splits["train"]()] == records
