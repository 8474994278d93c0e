import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.data import tables
from maskgan_tf.data.formats.writing import TableWriter, could_run


def rewritten(path, change=str.upper, field=None, as_json_lines=False):
    table = tables.open_table(path, text_field=field)
    pieces = []
    writer = TableWriter(table, pieces.append, as_json_lines)
    for row in table.rows:
        writer.add(row, change(row.text) if row.text.strip() else None)
    writer.finish()
    return "".join(pieces), writer.guarded


@pytest.mark.parametrize(
    ("name", "field", "content"),
    [
        ("a.csv", None, '\ufeffphone; Text ;\r\n+44 20 7946;<<a, b>>;"x"\r\n007;;\r\n\r\n-3;"<<c;d>>";" y\r\nz"\r\n'),
        ("a.csv", None, 'sep=|\n"id"|"text"\n"1"|"<<a>>"\n'),
        ("a.csv", None, "id, text, note\n1, <<a>>,  @ann\n"),
        ("a.csv", "2", "1,<<a>>\n2,<<b>>\n"),
        ("a.tsv", None, 'note\ttext\n"5" wide\t"<<a>>" <<b>>\n'),
        ("a.txt", None, "<<a>>\n\n<<b>>\n"),
        ("a.jsonl", "p.t", '{"n": 1.0, "p": {"t": "<<a>>", "f": "=1"}}\n{"n": "\\ud83d"}\n{"p": {"t": null}}\n'),
        ("a.json", None, '[\n"<<a>>",\n"<<b>>"\n]\n'),
    ],
    ids=range(8),
)
def test_only_the_text_changes(tmp_path, name, field, content):
    parts = content.replace(">>", "<<").split("<<")
    (tmp_path / name).write_bytes("".join(parts).encode())
    parts[1::2] = map(str.upper, parts[1::2])
    assert rewritten(tmp_path / name, field=field) == ("".join(parts), 0)


@given(st.lists(st.text('ab ,;"\n', min_size=1).map("x{}x".format), min_size=2, max_size=6), st.sampled_from(",;"))
def test_any_new_text_stays_in_its_cell(tmp_path_factory, texts, separator):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("text", "note"), *((text, text) for text in texts)])
    written, _ = rewritten(path, lambda _: texts[0])
    assert list(csv.reader(io.StringIO(written), delimiter=separator))[1:] == [[texts[0], text] for text in texts]


@pytest.mark.parametrize(
    "cell", ["=1+1", " =x", "+SUM(1,2)", "@sum(A:A)", "+SUM (1)", "-A1", "+1*$B$2", "-2+3+cmd|' /C calc'!A0", "+S!A1"]
)
def test_formulas_could_run(cell):
    assert could_run(cell)


@pytest.mark.parametrize(
    "cell", ["+44 20 7946", "+1 (555) 010", "+44(0)20", "-2.5e3", "@ann hi", "- an mp3 (good)", "-", "a=b", "+1!"]
)
def test_other_cells_could_not(cell):
    assert not could_run(cell)


def test_a_workbook_becomes_csv_with_its_formulas_inert_and_counted(tmp_path):
    workbook = openpyxl.Workbook()
    for cells in (["text", "note"], ["a, b", "+SUM(1,2)"], [None, 3], ["-a1", "+44 20"]):
        workbook.active.append(cells)
    workbook.save(tmp_path / "a.xlsx")
    assert rewritten(tmp_path / "a.xlsx") == ('text,note\n"A, B","\'+SUM(1,2)"\n,3\n\'-A1,+44 20\n', 2)
    as_json, _ = rewritten(tmp_path / "a.xlsx", as_json_lines=True)
    assert json.loads(as_json.splitlines()[0]) == {"text": "A, B", "note": "+SUM(1,2)"}
