"""A list of changes that a spreadsheet has saved gives the text that the reviewer meant, or is refused by row."""

import csv

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.cli.spreadsheet_cells import guarded, looks_changed, unguarded

HEADER = ["line", "column", "was", "now", "apply"]


@pytest.fixture
def apply(cli, tmp_path):
    """Applies a list whose row 3 changes the middle word of "It WAS here."."""

    def run(now, was="trne", decision="yes", header=HEADER, name="a.csv", encoding="utf-8", flags=(), status=0):
        (tmp_path / "a.txt").write_text(f"It {was} here.")
        rows = [header, [1, 1, "It", "That", "no"], [1, 4, was, now, decision]]
        if name.endswith("xlsx"):
            workbook = openpyxl.Workbook()
            for row in rows:
                workbook.active.append(row)
            workbook.save(tmp_path / name)
        else:
            with (tmp_path / name).open("w", newline="", encoding=encoding) as file:
                csv.writer(file).writerows(rows)
        printed = cli("correct", f"--input={tmp_path}/a.txt", f"--apply={tmp_path / name}", *flags, status=status)
        return printed.err if status else printed.out[3:-6]

    return run


@given(st.lists(st.sampled_from([*"'=-+@#?1e. \nA", "true", "FAUX", "May", "tis"])).map("".join))
def test_whatever_is_written_is_read_back(text):
    assert unguarded(guarded(text)) == text
    assert not looks_changed(guarded(text), "0ld", in_workbook=True)


@pytest.mark.parametrize("text", ["true", "Faux", "007", "1e5", "May 5", "5 pm", "#N/A", "=A1", "-ing", "1/2"])
def test_what_a_spreadsheet_would_change_is_guarded(text):
    assert guarded(text) == f"'{text}"


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    ("cell", "meant"),
    [("'tis", "'tis"), ("''tis", "'tis"), ("'90s", "'90s"), ("'true", "true"), ("nan", "nan"), ("", ""), (12, "12")],
)
def test_the_reviewers_text_is_written(apply, name, cell, meant):
    assert apply(cell, name=name) == meant


@pytest.mark.parametrize("cell", ["TRUE", "FAUX", "#NAME?", "#WERT!", "#N/A", "Err:509", "=-ing", "02-Jan", "1E+05"])
def test_what_a_spreadsheet_made_of_a_text_is_refused_by_row(apply, cell):
    assert "line 3: `now` is" in apply(cell, status=2)


@pytest.mark.parametrize(("cell", "was"), [(True, "trne"), ("=B1", "trne"), (7, "OO7"), (1.5, "1.5O"), ("?", "6")])
def test_so_is_a_workbooks_truth_value_or_empty_formula_and_what_lost_a_character(apply, cell, was):
    assert "line 3: " in apply(cell, was, name="a.xlsx", status=2)


def test_a_truth_value_is_a_decision_and_a_word_in_capitals_is_a_word(apply):
    assert apply("true", decision=False, name="a.xlsx") == "trne"
    assert apply("TRUE", was="TRVE") == "TRUE"


def test_a_renamed_column_of_decisions_is_not_ignored(apply):
    assert "no column `apply`" in apply("true", header=[*HEADER[:4], "OK?"], status=2)


def test_a_list_may_be_in_utf8_or_in_the_encoding_of_its_text(apply, tmp_path):
    assert "CSV UTF-8" in apply("café", encoding="cp1252", status=2)
    for encoding in ("cp1252", "utf-8"):
        apply("café", encoding=encoding, flags=["--encoding=cp1252", f"--output={tmp_path}/out.txt"])
        assert (tmp_path / "out.txt").read_text("cp1252") == "It café here."
