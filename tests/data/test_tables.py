import csv
import gzip
import io
import json
import textwrap

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import UserError
from maskgan_tf.data import tables
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.text_files import MAX_RECORD_CHARS
from tests import helpers

RECORDS = [f'Café {n}, "quoted"; {text}' for n, text in enumerate(helpers.reviews(30))]


def table(records=RECORDS, separator=",", header=("id", "text"), **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **{"lineterminator": "\n"} | options).writerows([header, *enumerate(records)])
    return out.getvalue()


SAVED = {
    "bom.txt": "\ufeff" + "\r\n\r\n".join(RECORDS),
    "old mac.txt": "\r".join(f" {record}\t" for record in RECORDS),
    "comma.csv": table(),
    "excel.CSV": "\ufeff" + table(separator=";", header=("ID", " Text "), lineterminator="\r\n"),
    "hint.csv": "sep=;\n" + table(separator=";"),
    "tab.tsv": table(separator="\t"),
    "tab.csv": table(separator="\t", quoting=csv.QUOTE_ALL),
    "title.csv": "Reviews, by date\n\n" + table(),
    "padded title.csv": "Reviews;\n;\n" + table(separator=";") + ";\n;\n",
    "unusual name.csv": "Export of reviews\n" + table(header=("n", "utterance")),
    "newlines.csv": table([record.replace("; ", ";\r\n") for record in RECORDS]),
    "one column.csv": "text\n" + "\n".join(RECORDS),
    "one column with a title.csv": "My reviews\n\nText\n" + "\n".join(RECORDS),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps({"n": 1, "TEXT": record}) for record in RECORDS),
    "array.json": json.dumps([{"id": "a1", "text": record} for record in RECORDS], indent=2),
    "strings.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": [{"body": record} for record in RECORDS]}),
    "lines.json": "\n".join(json.dumps({"id": "a1", "post": {"words": record}}) for record in RECORDS),
    "plain.tsv": "id\ttext\n" + "\n".join(f"1\t{record}" for record in RECORDS),
    "pandas.csv": table(header=("", "utterance")),
    "joined.csv": table(RECORDS[:9]) + "\ufeff" + table(RECORDS[9:]),
    "double spaced.csv": table(lineterminator="\r\r\n"),
    "notes above.csv": "Exported,2024-01-01\n" + table(),
    "prose title.csv": "Reviews, by date\n" + table(header=("id", "utterance")),
    "strings.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
}


def fingerprint(path, content, encoding="utf-8", **settings):
    path.write_bytes(content.encode(encoding))
    corpus = load_corpus(DataConfig(data_path=path, encoding=encoding, **settings))
    return corpus.fingerprint(), corpus.vocabulary


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("tokenizer", ["word", "char"])
def test_every_way_of_saving_gives_the_same_corpus(tmp_path, name, tokenizer):
    clean = fingerprint(tmp_path / "clean.txt", "\n".join(RECORDS), tokenizer=tokenizer)
    assert fingerprint(tmp_path / name, SAVED[name], tokenizer=tokenizer) == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_need_the_flag(tmp_path, encoding):
    assert fingerprint(tmp_path / "a.csv", table(), encoding) == fingerprint(tmp_path / "b.csv", table())
    with pytest.raises(UserError, match=rf"a\.csv, line {1 if encoding == 'utf-16-le' else 2}.*encoding"):
        load_corpus(DataConfig(data_path=tmp_path / "a.csv"))


def test_a_folder_is_its_files_in_natural_order(tmp_path):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts" / ".DS_Store").write_bytes(b"\xff\0")
    for number, record in enumerate(RECORDS):
        (tmp_path / "texts" / f"{number}.txt").write_text(record, "utf-8")
    assert (
        load_corpus(DataConfig(data_path=tmp_path / "texts")).fingerprint()
        == fingerprint(tmp_path / "a.txt", "\n".join(RECORDS))[0]
    )


@pytest.mark.parametrize(
    ("name", "content", "field", "message"),
    [
        ("a.csv", "question,answer\nwhy,because\n", None, "text_field`?, one of: 'question', 'answer'"),
        ("a.csv", "question,answer\nwhy,because\n", "body", "no single column 'body'"),
        ("a.csv", "id,text\n1,fine\n2,one, two\n", None, "line 3: 3 cells"),
        ("a.csv", 'id,text\n1,fine\n2,"never closed\n3,lost\n', None, "line 3: .*quote"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', None, "line 2: JSON"),
        ("a.csv", "The plot was ___\nIt was good\n", None, "header row"),
        ("a.txt", "fine\na\0b", None, "line 2: a NUL byte"),
        ("a.jsonl", '{"text": ["a"]}\n', None, "is not text"),
        ("a.txt", "fine\n" + "x" * (MAX_RECORD_CHARS + 1), None, "line 2: longer than the limit"),
        ("a.csv", "1,great stuff\n0,poor\n", None, "text_field=2"),
        ("a.csv", "7,great\n8,poor\n", "3", "no single column '3'"),
        ("a.csv", "id,review,remarks\n1,good,I liked it\n2,bad,not for me\n", None, "which column"),
        ("a.txt", '{"text": "a"}\n{"text": "b"}\n', None, "JSON Lines.*format=jsonl"),
        ("a.txt", '{"text": "a"}\n{"text": "b"}\n', "text", "format=jsonl"),
        ("a.txt", '[\n {\n  "text": "a"\n }\n]', None, "format=jsonl"),
        ("a.txt", "ham\tsee you\nspam\twin now\n", None, "tab.*format=tsv"),
        ("a.txt", "label,text\nham,see you\n", None, "format=csv"),
        ("a.json", '[{"text": "a"},\n{"text": ]', None, "line 2"),
        ("a.json", "[2, 3]", None, "item 1"),
        ("a.json", "[" * 100_000, None, "nested"),
        ("a.csv.gz", "text\nnot packed\n", None, "Cannot read"),
        ("a.xlsx", "text\nnot a workbook\n", None, "Excel workbook.*format"),
        ("a.parquet", "text\nnot parquet\n", None, "Parquet file.*format"),
        ("a.csv", "text,hello there\nimage,look here\ntext,bye now\n", None, "no header row"),
        ("a.tar.gz", "", None, "Unpack it"),
    ],
    ids=range(25),
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, name, content, field, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}|{message}.*{name}"):
        list(tables.read_rows(tmp_path / name, "utf-8", field))


@given(
    st.lists(st.text('ab ,;\t"|\né', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_any_cells_come_back_from_any_separator(tmp_path_factory, records, separator):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text(table(records, separator), "utf-8")
    assert [row.text for row in tables.read_rows(path, "utf-8")] == records


def read(tmp_path, name, content, *fields, **options):
    (tmp_path / name).write_bytes(content.encode())
    return [row.text for row in tables.read_rows(tmp_path / name, "utf-8", *fields, **options)]


@pytest.mark.parametrize(
    ("name", "content", "field", "texts"),
    [
        (
            "a.csv",
            "type,message\nimage,look here\ntext,hello there\ntext,hi\n",
            None,
            ["look here", "hello there", "hi"],
        ),
        ("a.csv", "kind,said\nimage,look here\ntext,hello\n", "said", ["look here", "hello"]),
        ("a.csv", "word\ncat\ntext\ndog\n", None, ["cat", "text", "dog"]),
        ("a.csv", "id,review,comment\n1,5,loved it\n2,1,awful\n", None, ["loved it", "awful"]),
        ("a.csv", "review,comment\ngood,loved it\nbad,so dull\n", None, ["loved it", "so dull"]),
        ("a.csv", "2,hello there\n1,text\n", "2", ["hello there", "text"]),
        ("a.csv", "hello there,\nbye now,a\n", "1", ["hello there", "bye now"]),
        ("a.csv", "hello, you\nbye\nnow\n", "1", ["hello, you", "bye", "now"]),
        ("a.csv", "id,text\n1,hello\n", "2", ["hello"]),
        ("a.csv", "id,text\n1,NaN\n2,a nan\nID,Text\n", None, ["a nan"]),
        ("a.tsv", "a, b\tham\nc, d\tspam\n", "1", ["a, b", "c, d"]),
        ("a.tsv", 'text\tn\n"Great" is not the word\t1\n', None, ['"Great" is not the word']),
        ("a.tsv", 'text\tn\n"Open\t1\nmiddle\t0\nsize 5"\t1\n', None, ['"Open', "middle", 'size 5"']),
        ("a.tsv", 'text\tn\n"Never closed\t1\nnext\t0\n', None, ['"Never closed', "next"]),
        ("a.tsv", 'text\tn\n"Hello"\t1\nshe said\t0\n', None, ['"Hello"', "she said"]),
        ("a.tsv", 'text\tn\n"""Great"" it is"\t1\n"two\nlines"\t0\n', None, ['"Great" it is', "two\nlines"]),
        ("a.tsv", 'text\tn\n"yes, it is"\t1\nno\t0\n', None, ["yes, it is", "no"]),
        ("a.tsv", '"text"\t"n"\n"yes"\t1\n', None, ["yes"]),
        ("a.tsv", "text\tn\n" + '"a ""b"""\t1\n' + "x\t1\n" * 300 + '"Late" quote\t1', None, None),
        ("a.jsonl", '{"id": "x1", "user": {"name": "Al"}, "post": {"text": "hi you"}}\n' * 2, None, ["hi you"] * 2),
        ("a.jsonl", '{"a": {"b": [{"c": "deep"}]}}\n{"a": null}\n{"A.b.0.c": "flat"}\n', "a.b.0.c", ["deep", "flat"]),
        ("a.jsonl", '{"n": 1}\n{"text": NaN}\n{"text": "cut \\ud83d"}\n{"Text": "x"}', None, ["cut ", "x"]),
    ],
    ids=range(22),
)
def test_a_file_is_read_as_its_owner_means_it(tmp_path, name, content, field, texts):
    assert read(tmp_path, name, content, field) == (texts or ['"a ""b"""', *["x"] * 300, '"Late" quote'])


def test_format_settles_a_misleading_name(tmp_path):
    assert read(tmp_path, "a.txt", "ham\tsee you\nspam\twin\n", "2", format="tsv") == ["see you", "win"]
    assert read(tmp_path, "a.txt", '{"text": "a"}\n{"text": "b"}\n', format="jsonl") == ["a", "b"]
    assert read(tmp_path, "a.csv", "1\ta\n2\tb\n", format="text") == ["1\ta", "2\tb"]


def test_rows_know_their_lines_and_empty_ones_can_be_kept(tmp_path):
    (tmp_path / "a.csv").write_text('Title\n\nid,text\n1,"a\nb"\n2,\nid,text\n3,c\n')
    rows = [row for row in tables.open_table(tmp_path / "a.csv").rows if row.is_record]
    assert [(row.line, row.text) for row in rows] == [(4, "a\nb"), (6, ""), (8, "c")]


def test_workbooks_parquet_and_packed_files(tmp_path):
    workbook = openpyxl.Workbook()
    for cells in (["Our reviews"], [], ["stars", "Text"], *enumerate(RECORDS)):
        workbook.active.append(cells)
    workbook.save(tmp_path / "a.xlsx")
    columns = {"stars": [float(n) for n in range(30)], "post": [{"body": record} for record in RECORDS]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text(table(header=("stars", "text")), "utf-8")
    for path in list(tmp_path.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    for path in tmp_path.iterdir():
        rows = [(float(row.label), row.text) for row in tables.read_rows(path, label_field="stars")]
        assert rows == list(enumerate(RECORDS)), path.name


def test_a_readme_is_not_data(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "README.md").write_text("# About\nThese are reviews.")
    (tmp_path / "set" / "a.csv").write_text(table(), "utf-8")
    assert load_corpus(DataConfig(data_path=tmp_path / "set", text_field="text")).description["records"] == 30


def test_the_spellings_of_a_class_are_one_class(tmp_path):
    labels = ["Pos", "pos", " POS", "pos", "1", "1.0", "1.5", "NaN", "", "1"] * 3
    labels[:2] = ["pos.", "ｐｏｓ"]
    rows = [f'{label},"{text}"' for label, text in zip(labels, helpers.reviews(30), strict=True)]
    _, vocabulary = fingerprint(tmp_path / "a.csv", "\n".join(["mood,text", *rows, "mood,text"]), label_field="mood")
    assert list(vocabulary.labels) == ["1", "1.5", "pos"]


def test_wrapped_prose_is_named_and_can_be_joined(tmp_path, logged):
    paragraphs = [" ".join(helpers.reviews(12, seed=seed)) for seed in range(12)]
    wrapped = "\n\n".join(textwrap.fill(paragraph, 60) for paragraph in paragraphs)
    joined = fingerprint(tmp_path / "a.txt", wrapped, layout="paragraphs")
    assert joined == fingerprint(tmp_path / "b.txt", "\n".join(paragraphs))
    assert "--layout" not in " ".join(logged)
    fingerprint(tmp_path / "a.txt", wrapped)
    assert "--layout=paragraphs" in logged[-1]


@helpers.needs_shared
@pytest.mark.parametrize("name", ["corpora/sonnets.txt", "corpora/image_coco.txt", "ptb/ptb.valid.txt"])
def test_verse_and_captions_do_not_look_wrapped(name):
    assert tables.open_table(helpers.SHARED / "data" / name).warnings == ()


def test_what_was_read_is_said_once_and_from_the_cache_too(tmp_path, logged):
    rows = [{"said": record} for record in RECORDS + RECORDS[:3]] + [{"said": ""}, {"said": None}, {"n": 1}]
    for _ in range(2):
        fingerprint(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)))
    said = f"Read {tmp_path}/a.jsonl: column 'said', 33 records kept (3 duplicates among them), 2 empty, 1 skipped."
    assert logged == [said, said]
