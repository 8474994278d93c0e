"""TEI, EpiDoc, and editors' marks in plain text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.documents import readers, sites
from maskgan_tf.documents.passage import SETTLED, Edit, rewritten
from tests import helpers


def lost(count, more=""):
    return f'<gap reason="lost" quantity="{count}" unit="character"{more}/>'


def read(body, start=""):
    return readers.read(f"{start}<TEI><text><p>{body}</p></text></TEI>", "xml", "a")


def blanks_of(body):
    return [sites.with_blanks(passage) for passage in read(body)]


@pytest.mark.parametrize(
    "start",
    [
        "con<unclear>sta</unclear>",
        "<hi>con</hi><w>sta</w>",
        'con<supplied reason="lost">st</supplied>a',
        'con\n   <lb n="2" break="no"/>sta',
        'con-<lb break="no"/>\n sta',
        'con<g ref="char:EOLhyphen"/><pb/>sta',
        "c&#111;n<!-- a note -->sta",
        "<choice><sic>kon</sic><corr>con</corr></choice>sta",
        "con<subst><del>x</del><add>s</add></subst>t<surplus>t</surplus>a",
    ],
)
def test_a_word_is_read_across_tags(start):
    assert blanks_of(f"The {start}{lost(3)} came.") == ["The <w:consta???> came."]


def test_lines_notes_and_words_are_kept_apart():
    assert blanks_of("<l>one</l><l>two</l>three<lb/>four<note>A note</note> <w>a</w><w>b</w>") == [
        "one\ntwo\nthree\nfour a b",
        "A note",
    ]


@pytest.mark.parametrize(
    ("gap", "blank"),
    [
        ('<gap reason="illegible" extent="1 letter">\n<desc>•</desc>\n</gap>', "<w:ca?>"),
        ('<gap reason="illegible" extent="1+ letters"/>', "<w:ca?*>"),
        ('<gap reason="lost" atLeast="2" atMost="3" unit="character"/>', "<w:ca??|ca???>"),
        (lost(3, ' precision="low"'), "<w:ca??|ca???|ca????>"),
        ('<gap reason="lost" extent="unknown" unit="character"/>', "<w:ca?*>"),
        (' <gap reason="lost" extent="unknown" unit="character"/>', "ca <m:1-4>"),
        (' <gap reason="illegible" extent="2 words"/>', "ca <m:2>"),
        (' <gap reason="illegible" extent="1 span"/>', "ca <m:1-4>"),
    ],
)
def test_a_gap_has_its_range(gap, blank):
    assert blanks_of(f"ca{gap}") == [blank]


@pytest.mark.parametrize(
    "body",
    [
        '<gap reason="lost" quantity="12" unit="line"/>',
        '<gap reason="illegible" extent="1 page"/>',
        '<gap reason="lost" quantity="3" unit="cm"/>',
        *(f'<gap reason="{reason}" extent="1 word"/>' for reason in ("duplicate", "foreign", "ellipsis", "omitted")),
        lost(90),
        f"<num>L{lost(1)}</num>",
        f"<!-- {lost(2)} -->",
        "Signed ______ for [MASK]",
    ],
)
def test_what_no_one_could_restore_is_no_blank(body):
    (passage,) = read(f"a {body} b")
    assert sites.sites_in(passage) == []


def test_a_long_gap_may_hold_several_words_of_that_many_letters():
    (site,) = sites.sites_in(*read(f"a pr{lost(12)}"))
    assert {layout.count("?") for layout in [site.layout, *site.other_layouts()]} == {12}
    assert {layout.count("<w:") for layout in site.other_layouts()} == {2, 3}
    assert site.edits("prisoner said so", 0.5) == [Edit(4, 5, "isoner said so", 0.5)]
    assert site.edits("prisoner said", 0.5) == []


@pytest.mark.parametrize(
    ("start", "reason", "certainty"),
    [("", "illegible", "0.93"), ('<?xml-model href="tei-epidoc.rng"?>', "undefined", "high")],
)
def test_what_is_supplied_says_why_by_whom_and_how_surely(start, reason, certainty):
    (passage,) = read('ca<gap reason="illegible" xml:id="g1" resp="#TECH" extent="2 letters"><desc/></gap>', start)
    source = rewritten(passage.source, passage.patches([Edit(2, 3, "r&", 0.93)]))
    supplied = f'<supplied reason="{reason}" xml:id="g1" resp="urn:maskgan:model" cert="{certainty}">r&amp;</supplied>'
    assert f"<p>ca{supplied}</p>" in source


def test_a_model_learns_neither_damaged_words_nor_its_own_fills_and_leaves_an_editors_alone():
    (passage,) = read(f'The pr{lost(1)}y <supplied>ran</supplied> <supplied resp="urn:maskgan:model">far</supplied>.')
    assert (passage.prose(), passage.spans(SETTLED)) == ("The ran.", [(9, 12)])


@helpers.needs_shared
def test_every_gap_of_a_real_book_is_found():
    passages = [each.passage for each in TextFile(helpers.SHARED / "data/documents/tcp_A00011.tei.xml", {}).texts()]
    assert sum(len(passage.gaps) for passage in passages) == 443
    # Eight are far too large, and two are digits.
    assert sum(len(site.gaps) for passage in passages for site in sites.sites_in(passage)) == 433


@pytest.mark.parametrize(
    ("notation", "text", "blanks"),
    [
        ("leiden", "my ca[..] and [...] th[---]t", "my <w:ca??> and <w:???> <w:th?*t>"),
        ("leiden", "[. .]r[.3] ca[rd] ___", "<w:??r???> card ___"),
        ("leiden", "pris[on..] [--- ca]rd", "<w:prison??> <m:1-4> card"),
        ("leiden", "a[.?] b[.3-4] c[- ca. 2 -]", "<w:a?*> <w:b???|b????> <w:c?|c??|c???>"),
        ("leiden", "[ -ca.?- ] a [ - - - ] b [— — —] c [-?-]", "<m:1-4> a <m:1-4> b <m:1-4> c <m:1-4>"),
        ("leiden", "[c.20]", "<w:" + "?" * 15 + "*>"),
        ("leiden", "con[ - - ]ble consṭa[...] [Ca]e\u0323s(ar) [------]", "<w:con?*ble> <w:consta???> Caesar •"),
        ("eebo", "h••ds 〈◊〉 of 〈…〉 ha∣th", "<w:h??ds> ___ of <m:1-4> hath"),
        ("eebo", "• An ite•… 〈1 page missing〉\n • ___", " An <w:ite?*> •\n  ___"),
        ("tei", '<l>ca<gap quantity="2" unit="character"/> &amp; <gap extent="2 words"/></l>', "<w:ca??> & <m:2>"),
    ],
)
def test_marks_become_blanks_of_their_lengths(notation, text, blanks):
    assert sites.with_blanks(readers.NOTATIONS[notation](text)) == blanks


def test_a_mark_that_is_not_understood_gets_a_notice():
    passage = readers.NOTATIONS["leiden"]("ca[..] [3] a+++b [on?] [well-known]")
    assert [notice.split()[0] for notice in passage.notices] == ["[3]", "+++"]


@given(st.sampled_from(["leiden", "eebo"]), st.text("ab[]. -–?c3•…〈〉◊(", max_size=12))
def test_gaps_lie_in_order_and_apart_in_any_text(notation, text):
    passage = readers.NOTATIONS[notation](text)
    edges = [edge for pair in zip(passage.starts, passage.ends, strict=True) for edge in pair]
    assert edges == sorted(edges)
    assert all(passage.text[gap.at] == "•" for gap in passage.gaps)
    assert all(site.layout for site in sites.sites_in(passage))
