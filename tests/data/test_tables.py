import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import UserError
from maskgan_tf.config import DataConfig
from maskgan_tf.data import tables
from maskgan_tf.data.preparation import load_corpus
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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_flag(tmp_path, encoding):
    assert fingerprint(tmp_path / "a.csv", table(), encoding) == fingerprint(tmp_path / "b.csv", table())
    with pytest.raises(UserError, match=rf"a\.csv, line {1 if encoding == 'utf-16' else 2}.*--encoding"):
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
        ("a.csv", "question,answer\nwhy,because\n", None, "--text_field, one of: 'question', 'answer'"),
        ("a.csv", "question,answer\nwhy,because\n", "body", "no single column 'body'"),
        ("a.csv", "id,text\n1,fine\n2,one, two\n", None, "line 3: 3 cells"),
        ("a.csv", 'id,text\n1,fine\n2,"never closed\n3,lost\n', None, "line 3: .*quote"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', None, "line 2: JSON"),
        ("a.csv", "The plot was ___\nIt was good\n", None, "header row"),
        ("a.txt", "fine\na\0b", None, "line 2: a NUL byte"),
        ("a.jsonl", '{"text": ["a"]}\n', None, "is not text"),
        ("a.txt", "fine\n" + "x" * (MAX_RECORD_CHARS + 1), None, "line 2: longer than the limit"),
    ],
    ids=range(9),
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, name, content, field, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        list(tables.read_rows(tmp_path / name, "utf-8", field))


@given(
    st.lists(st.text('ab ,;\t"|\né', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_any_cells_come_back_from_any_separator(tmp_path_factory, records, separator):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text(table(records, separator), "utf-8")
    assert [row.text for row in tables.read_rows(path, "utf-8")] == records
