"""Workbooks, Parquet files, JSON documents and marked-up text, as other programs write them."""

import datetime
import gzip
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow.parquet
import pytest

from maskgan_tf import UserError, files
from maskgan_tf.data import sources, tables
from maskgan_tf.data.settings import DataConfig
from tests import helpers
from tests.data.test_writing import rewritten


def workbook_of(*rows):
    workbook = openpyxl.Workbook()
    for cells in rows:
        workbook.active.append(cells)
    return workbook, workbook.active


def saved(workbook, tmp_path):
    workbook.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


def pairs(path, *fields, **options):
    return [(row.text, row.label) for row in tables.read_rows(path, "utf-8", *fields, **options)]


def test_merged_labels_errors_hidden_rows_and_uncomputed_formulas(tmp_path):
    rows = [["a b", "x"], ["c d"], ["e f"], ["g h"], ["#REF!", "y"], ["i j", "#DIV/0!"], ["=A2", "y"]]
    workbook, sheet = workbook_of(["text", "kind"], *rows)
    sheet.merge_cells("B2:B4")
    sheet.row_dimensions[3].hidden = True
    source = sources.open_source(DataConfig(data_path=saved(workbook, tmp_path), label_field="kind"))
    records = [(record.text, record.label) for record in source.splits["train"]()]
    assert records == [("a b", "x"), ("c d", "x"), ("e f", "x"), ("g h", None), ("i j", None)]
    assert "(0 duplicates and 2 with no label among them), 2 empty" in source.tally.summary(5, 0)
    hidden, uncomputed = source.tally.warnings
    assert hidden.startswith("1 hidden rows")
    assert uncomputed.startswith("1 formulas have no stored value")


def test_numbers_come_back_as_the_sheet_shows_them(tmp_path):
    workbook, sheet = workbook_of(["text", *"bcdef"], ["a b", 123, 0.15, datetime.timedelta(hours=30), 12345, 0.125])
    for cell, shown in {"B2": "00000", "C2": "0%", "E2": r"000\-000", "F2": "0.0"}.items():
        sheet[cell].number_format = shown
    assert rewritten(saved(workbook, tmp_path))[0] == "text,b,c,d,e,f\nA B,00123,15%,30:00:00,012-345,0.125\n"


def test_an_emoji_that_is_stored_as_two_escapes_is_kept(tmp_path):
    workbook, _ = workbook_of(["text"], ["so good _xD83D__xDE00_"], ["cut _xD83D_ short"])
    assert pairs(saved(workbook, tmp_path)) == [("so good 😀", None), ("cut  short", None)]


def test_far_cells_add_no_empty_rows_or_columns(tmp_path):
    workbook, sheet = workbook_of(["text"], ["a b"], [], ["c d"])
    sheet["A100000"].number_format = "0.0"
    assert rewritten(saved(workbook, tmp_path))[0] == "text\nA B\n\nC D\n"
    sheet["XFD1"] = "note"
    sheet["A90000"] = "e f"
    assert rewritten(saved(workbook, tmp_path))[0] == "text,note\nA B,\n,\nC D,\nE F,\n"


def test_a_sheet_is_chosen_by_name(tmp_path):
    workbook, _ = workbook_of(["Made by", "Made for"], ["the first team", "the second team"])
    data = workbook.create_sheet("Data")
    data.append(["text"])
    data.append(["a b"])
    path = saved(workbook, tmp_path)
    assert pairs(path, sheet="data") == [("a b", None)]
    with pytest.raises(UserError, match="which column.*not 'Data'. Choose one with -*sheet"):
        pairs(path)
    with pytest.raises(UserError, match="one of: 'Sheet', 'Data'"):
        pairs(path, sheet="Other")
    with pytest.raises(UserError, match="is not one"):
        pairs(tmp_path / "a.csv", sheet="Data")


def test_parquet_values_that_python_or_json_lacks(tmp_path):
    nanoseconds = pyarrow.timestamp("ns")
    columns = {
        "text": ["a b"],
        "label": [1.0],
        "at": pyarrow.array([1], nanoseconds),
        "took": pyarrow.array([1], pyarrow.duration("ns")),
        "inner": pyarrow.array([{"at": [1]}], pyarrow.struct({"at": pyarrow.list_(nanoseconds)})),
        "until": pyarrow.array([3_000_000], pyarrow.date32()),
        "tags": [["x", "y"]],
        "pairs": pyarrow.array([[("k", "v")]], pyarrow.map_(pyarrow.string(), pyarrow.string())),
        "raw": [b"\xff"],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert pairs(tmp_path / "a.parquet", None, "label") == [("a b", "1")]
    row = json.loads(rewritten(tmp_path / "a.parquet")[0])
    moment = "1970-01-01 00:00:00.000000001"
    assert [row[name] for name in ("at", "inner", "raw")] == [moment, {"at": [moment]}, "/w=="]
    assert row["took"] in ("1 ns", "0 days 00:00:00.000000001")  # pyarrow uses pandas if it is installed.
    assert (row["tags"], row["pairs"], row["until"][:5]) == (["x", "y"], [["k", "v"]], "10183")


MESSAGES = [{"content": "Hi", "by": "a"}, {"content": ["Map at ", {"text": "x"}]}, 3, {"content": "Bye", "by": "b"}]
CHAT = {"participants": [{"name": "Ann Lee"}], "messages": MESSAGES, "title": "x"}


@pytest.mark.parametrize(
    ("document", "field", "label"),
    [
        (CHAT, None, "by"),
        (CHAT, "content", "by"),
        (CHAT, "Messages.content", "messages.by"),
        ([CHAT], None, "messages.by"),
        ({"about": "x", "tags": ["y"], "chats": {"list": [CHAT]}}, None, "messages.by"),
        ({"chats": {"list": [CHAT]}}, "chats.list.messages.content", "chats.list.messages.by"),
        ({"text": {"0": "Hi", "1": "Bye"}, "by": {"0": "a", "1": "b"}}, None, "by"),
        ({"said": {"0": "Hi", "1": "Bye"}, "by": {"0": "a", "1": "b"}}, None, "by"),
        ({"0": {"text": "Hi", "by": "a"}, "1": {"text": "Bye", "by": "b"}}, None, "by"),
        ({"text": ["Hi", "Bye"], "by": ["a", "b"]}, None, "by"),
        ({"columns": ["text", "by"], "index": [0, 1], "data": [["Hi", "a"], ["Bye", "b"]]}, None, "by"),
        ({"train": MESSAGES, "test": MESSAGES[:1]}, "train.content", "by"),
    ],
    ids=range(12),
)
def test_the_records_of_a_json_document(tmp_path, document, field, label):
    (tmp_path / "a.json").write_text(json.dumps(document))
    assert pairs(tmp_path / "a.json", field, label) == [("Hi", "a"), ("Bye", "b")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps({"train": MESSAGES, "test": MESSAGES}), "which list.*'train.content'"),
        ("a.jsonl", '{"text": "a", "n": ' + "[" * 600 + "]" * 600 + "}", "line 1: nested more deeply"),
        ("a.json", '[{"title": "A b", "turns": [{"said": "hello you"}]}]', "which column.*'turns.said'"),
        ("a.rtf", "Hello", "not a kind of file that can be read"),
        ("a.txt", "{\\rtf1 Hello}", "HTML, XML or RTF"),
        ("a.txt", "\n<?xml version='1.0'?>", "HTML, XML or RTF"),
    ],
    ids=range(6),
)
def test_what_is_not_records_is_refused_unless_it_is_called_text(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        pairs(tmp_path / name)
    assert pairs(tmp_path / name, format="text") == [(content.strip(), None)]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("1\n00:00:01,000 --> 00:00:02,000\nHello\nthere\n\n" * 9, "9 of the first 36 lines hold markup (subtitle"),
        ("31/12/24, 21:41 - Ann: hello\n" * 9, "chat"),
        ("<p>Hello</p>\n" * 9, "tags"),
        ("*** START OF THE PROJECT GUTENBERG EBOOK X ***\nHello", "Gutenberg"),
        ("don\xe2\x80\x99t", "garbled"),
        ("<unk> said <unk>\n" * 9, None),
    ],
)
def test_markup_in_a_text_file_is_named(tmp_path, content, warning):
    (tmp_path / "a.txt").write_text(content, "utf-8")
    assert [warning in each for each in tables.open_table(tmp_path / "a.txt").warnings] == [True] * bool(warning)


@pytest.mark.parametrize("saved_as", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("named", ["utf-8", "cp1252"])
def test_a_byte_order_mark_names_the_encoding(tmp_path, saved_as, named):
    (tmp_path / "a.txt").write_bytes("\ufeffid\ttext\r\n1\tcafé\r\n".encode(saved_as))
    assert [row.text for row in tables.read_rows(tmp_path / "a.txt", named, "text")] == ["café"]


def test_a_code_fence_is_no_record_and_a_label_is_no_text(tmp_path):
    (tmp_path / "a.csv").write_text("```csv\ntext,kind\na b,x\nc d,y\n```\n")
    assert pairs(tmp_path / "a.csv") == [("a b", None), ("c d", None)]
    (tmp_path / "a.csv").write_text("kind\nx\n")
    with pytest.raises(UserError, match="its only one, 'kind', is the label"):
        pairs(tmp_path / "a.csv", None, "kind")


@pytest.mark.parametrize(("trained_with", "found"), [("Kind", "Kind"), ("other", "mood"), (None, "mood")])
def test_a_models_label_column_is_found(tmp_path, trained_with, found):
    (tmp_path / "a.csv").write_text("text,kind,mood\na b,x,POS\nc d,y,\n")
    known = tables.KnownLabels(trained_with, ["neg", "pos"])
    assert tables.open_table(tmp_path / "a.csv", known_labels=known).label_column == found


def test_a_folder_is_read_without_the_runs_inside_it(tmp_path):
    (tmp_path / "a.txt").write_text("a b")
    before = sources.open_source(DataConfig(data_path=tmp_path))
    (tmp_path / "runs" / "a").mkdir(parents=True)
    (tmp_path / "runs" / "a" / "run.json").write_text('{"format_version": 2}')
    (tmp_path / "runs" / "a" / "metrics.jsonl").write_text('{"stage": "mle"}')
    after = sources.open_source(DataConfig(data_path=tmp_path))
    records = [(record.text, record.label) for record in after.splits["train"]()]
    assert (records, after.identity) == ([("a b", None)], before.identity)


def test_a_write_removes_a_killed_writers_scratch_file_and_no_living_ones(tmp_path):
    (tmp_path / ".0123abcd.partial").write_bytes(b"left behind")
    with files.replacing(tmp_path / "a") as living:
        living.write(b"a")
        living.flush()
        files.write_text(tmp_path / "b", "b")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "a", "b": "b"}


READ_UNDER_A_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from maskgan_tf.data import tables
for name in sys.argv[1:]:
    try:
        sum(1 for _ in tables.open_table(pathlib.Path(name), layout="paragraphs").rows)
    except tables.UserError as error:
        print(error)
"""


def test_small_files_that_unpack_to_gigabytes_are_refused_under_a_cap(tmp_path):
    copies = pyarrow.DictionaryArray.from_arrays([0] * 1024, ["a b " * 1_000_000])
    in_a_list = pyarrow.ListArray.from_arrays([0, 1024], copies)
    for name, columns in {"cells": {"text": copies}, "list": {"text": ["a"], "more": in_a_list}}.items():
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / f"{name}.parquet", store_schema=False)
    packed = {
        "array.json.gz": (b"[", b"{}," * 1_000_000, b"{}]"),
        "object.json.gz": (b'{"data": [', b"[]," * 1_000_000, b"[]]}\n{}"),
        "paragraph.txt.gz": (b"", b"a b\n" * 1_000_000, b""),
        "row.csv.gz": (b"text,n\n", b'"a\nb",' * 500_000, b""),
    }
    for name, (start, middle, end) in packed.items():
        (tmp_path / name).write_bytes(gzip.compress(start) + gzip.compress(middle) * 60 + gzip.compress(end))
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(260):
            member.write(bytes(1_000_000))
    paths = sorted(tmp_path.iterdir())
    command = [sys.executable, "-c", READ_UNDER_A_CAP, *paths]
    done = subprocess.run(command, capture_output=True, text=True, cwd=helpers.ROOT, check=False)
    refusals = done.stdout.splitlines()
    assert [str(path) in line and "limit" in line for path, line in zip(paths, refusals, strict=False)] == [True] * 7, (
        done
    )
