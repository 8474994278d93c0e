"""Tables, Markdown, HTML, subtitles and plain text with tags."""

import json

import pytest

from maskgan_tf import UserError
from maskgan_tf.data import tables
from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.documents import plain, readers, trees
from maskgan_tf.documents.passage import PROTECTED
from tests.documents.samples import edited, opened, replacing, texts_of

MEND = replacing({"tbe": "the"})


def protected(passage):
    return [passage.text[start:end] for start, end in passage.spans(PROTECTED)]


@pytest.mark.parametrize(
    ("name", "source", "reading"),
    [
        ("a.json", '{"title":"Lunch","messages":[{"content":"tbe a"},{"content":"tbe"}],"participants":[{"n":1}]}', {}),
        ("a.json", '{\n  "text": ["tbe a", "b", "tbe"],\n\n  "label": [1.10, 1e400, null]\n}\n', {}),
        ("a.json", '{\n"text": "caf\\u00e9 \\ud83d\\ude00 tbe \\/ \\ud83d",\n"n": 0.12345678901234567890}', {}),
        ("a.json", '{"text":{"0":"tbe a","1":"tbe b"},"n":{"0":1,"1":2}}', {}),
        ("a.jsonl", '{"text":"tbe"}\r\n[1,2]\r\n42\r\nnull\r\n\r\n"tbe"\r\n{"text":7}\r\n{"text":null}', {}),
        ("a.jsonl", '{"turns":[{"content":"tbe a"},{"content":"b tbe"}]}\n' * 2, {"text_field": "turns.content"}),
        ("a.csv", '\ufefftext,n\n"a ""tbe"",\nb",007\n\n tbe,1.10\n', {}),
    ],
)
def test_every_byte_of_a_table_outside_an_edit_stays(tmp_path, name, source, reading):
    assert edited(opened(tmp_path, name, source, **reading), MEND) == source.replace("tbe", "the")


def test_the_texts_of_one_record_have_places_of_their_own(tmp_path):
    file = opened(tmp_path, "a.jsonl", json.dumps({"a": [{"b": "tbe"}] * 3}), text_field="a.b")
    assert [placed.place_of(0) for placed in file.texts()] == [(1, 1), (1, 5), (1, 9)]


@pytest.mark.parametrize(
    ("name", "data", "reading", "want"),
    [
        ("a.csv", b"text\ntbe\nb\n", {"encoding": "utf-8-sig"}, "text\nthé\nb\n".encode()),
        ("a.xml", b'<?xml version="1.0" encoding="ISO-8859-1"?><TEI><text>\xe9 tbe</text></TEI>', {}, None),
        ("a.html", b"<meta charset=windows-1252><p>\x93tbe", {}, None),
    ],
)
def test_a_file_keeps_its_encoding(tmp_path, name, data, reading, want):
    (tmp_path / name).write_bytes(data)
    file = TextFile(tmp_path / name, reading)
    with file.writer(tmp_path / "out") as write:
        write(edited(file, replacing({"tbe": "thé"})))
    assert (tmp_path / "out").read_bytes() == (want or data.replace(b"tbe", b"th\xe9"))


@pytest.mark.parametrize(
    ("source", "text", "not_prose"),
    [
        ("He was <u>not</u> in the h<b>ouse</b>.", "He was not in the house.", []),
        (r"He was remanded.\nThe next<br/>case", "He was remanded. The next case", []),
        (r"{\an8}<font size=9>Hi</font> &amp; bye", "Hi & bye", []),
        ("Dear {name}, %s and %(n)d of ${total} {{ a.b }}", None, ["{name}", "%s", "%(n)d", "${total}", "{{ a.b }}"]),
        (
            "Run `pip x` or init_db() at https://a.b/c, a@b.org.",
            None,
            ["`pip x`", "init_db()", "https://a.b/c", "a@b.org"],
        ),
        ("If 2<3 and 5>1, 10% of <m> th___t AT&T", None, []),
    ],
)
def test_plain_text_is_read_across_tags_and_its_code_is_protected(source, text, not_prose):
    passage = plain.read(source)
    assert (passage.text, protected(passage)) == (text or source, not_prose)


MARKDOWN = """---
title: tbe
---
# A tbe {#tbe}

Run `tbe` for **t**be [tbe](tbe.md "tbe") and ![tbe](tbe.png), <https://tbe.org> or [tbe][] \\* $tbe$.

| tbe | a\\|b |
|---|---|

```tbe
tbe
```

<div>tbe</div>

[tbe]: tbe
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_markdown_gives_its_prose_and_nothing_else(tmp_path, line_end):
    file = opened(tmp_path, "a.md", MARKDOWN.replace("\n", line_end))
    records = [row.text for row in tables.open_table(file.path, is_corpus=True).rows]
    assert records == ["A tbe", "Run for tbe tbe and, or tbe *.", "tbe", "a|b"]
    changes = {"A tbe": "A the", "`tbe`": "`the`", "for tbe tbe": "for the the", "or tbe *": "or the *", "a|b": "a|b|c"}
    want = MARKDOWN.replace("A tbe", "A the").replace("**be [tbe]", "**he [the]").replace("|b", "|b\\|c")
    assert edited(file, replacing(changes)) == want.replace("\n", line_end)


@pytest.mark.parametrize(
    ("source", "old", "new"), [("a *y* b", "y ", ""), ("**he**was", "hewas", "he was"), ("l. An item", "l.", "1.")]
)
def test_an_edit_that_would_make_or_break_markdown_is_not_made(tmp_path, source, old, new):
    assert edited(opened(tmp_path, "a.md", source), replacing({old: new})) == source


def test_html_gives_its_prose_and_nothing_else(tmp_path):
    source = (
        "<!DOCTYPE html><title>tbe</title><style>tbe{}</style><!-- tbe --><P title=tbe>Caf&eacute; t<I>b</I>e\n"
        "  <code>tbe</code><sup>1</sup><pre>tbe</pre><ul><li>one<li>___ <m> <span translate=no>tbe</span></ul>"
    )
    file = opened(tmp_path, "a.html", source)
    assert texts_of(file) == ["tbe", "Café tbe `tbe`1", "one", "___ <m> tbe"]
    assert [protected(placed.passage) for placed in file.texts()] == [[], ["`tbe`1"], [], ["tbe"]]
    assert edited(file, replacing({" tbe `": " t<e `"})) == source.replace("<I>b", "<I>&lt;")


def test_cues_are_read_together_up_to_the_end_of_a_sentence(tmp_path):
    cues = ["<i>He was</i>", "not in.\ny", "7"]
    source = "".join(f"{number}\n00:00:0{number},000 --> 00:00:09,000\n{cue}\n" for number, cue in enumerate(cues))
    file = opened(tmp_path, "a.srt", source + "\n4\n00:01:00,000 --> 00:01:01,000\nBye.\n\n5\n0:02,0 --> 0:03,0\nYes")
    assert texts_of(file) == ["He was\nnot in.\ny\n7\nBye.", "Yes"]
    assert edited(file, replacing({"y": ""})) == file.path.read_text()  # An empty line would end the cue.


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("a.xml", "\n<TEI>\n<text><p></text></TEI>", r"a.xml, line 3: .* \(mismatched tag\)"),
        ("a.xml", "<mets/>", "root is <mets>"),
        ("a.xml", "<TEI>" + "<p>" * 999, "line 1: .* limit of 200 levels"),
        ("a.md", "\n" + "> " * 999 + "a", "line 2: .* limit of 200 levels"),
        ("a.html", "<p>a\n" + "<a " * 100_000, "line 2: a tag or a comment starts here"),
        ("a.srt", "Just words.", "no subtitles"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nA\n\n2\nsoon --> later\nB", "line 6: write a cue's times"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused_with_its_line(tmp_path, name, source, cause):
    with pytest.raises(UserError, match=cause):
        texts_of(opened(tmp_path, name, source))


def test_a_document_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "MAX_CHARACTERS", 100)
    with pytest.raises(UserError, match="limit of 100 characters"):
        texts_of(opened(tmp_path, "a.md", "word\n" * 21))


def test_no_outside_entity_is_read_and_none_multiplies(tmp_path):
    (tmp_path / "other.txt").write_text("outside")
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    declared = f'<!DOCTYPE TEI [<!ENTITY out SYSTEM "{tmp_path}/other.txt"><!ENTITY e0 "ſ">{nested}]>'
    file = opened(tmp_path, "a.xml", declared + "<TEI><text>tbe a&out;b &e12; &e0;o<![CDATA[ &amp; tbe]]></text></TEI>")
    (placed,) = file.texts()
    assert (placed.passage.text, protected(placed.passage)) == ("tbe a�b � ſo &amp; tbe", ["a�b", "�"])
    assert edited(file, replacing({"tbe a": "the a", "; tbe": "; the"})) == file.path.read_text().replace("tbe", "the")
    with pytest.raises(UserError, match="not well-formed"):
        trees.parse_xml(declared + '<TEI n="&e12;"/>')
