"""What the corrector must leave alone, and what it mends in any language. Most of this needs no model."""

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.documents.passage import Verbatim
from maskgan_tf.inference.correction import languages
from maskgan_tf.inference.correction.corrector import Corrector
from maskgan_tf.inference.correction.excerpts import words_of
from maskgan_tf.inference.correction.knowledge import Knowledge
from maskgan_tf.inference.options import Correcting
from maskgan_tf.text import prose

SCAN = (
    "Tlie prisouer was cbarged witb stealing a silver wateh frorn tbe shop. A constahle said tbat he fonnd the "
    "pro perty in his pocket, aud took hirn to the statiou."
)
RIGHT = [
    "The dose is 5 mg.",
    "Add 5 g of salt, Vitamin C and CO2, for 10mins.",
    "He said 나는 안 간다 and left. So α = 5 ❤️",
    "Then we'll wait, for y'all ain't ready and they don't know.",
    "Her protégé gave a soirée at the café.",
    "Then Wojcik met Ferrara in Luzern and Zealand, with J T Highland, Brierloy and Flask.",
    "THE P O L I C E were called.",
    "Tell me if you want smth.",
    "Ask @chrisbrown about #newmusic in XFree or on TheOnion.",
]


def corrections(*texts, words=(), **options):
    return list(Corrector()(map(Verbatim, texts), Correcting(**options), Knowledge.of(words=words)))


@pytest.mark.parametrize(
    "text",
    [
        *RIGHT,
        "L'empereur a quitté l'Allemagne à la fin d'octobre, et il n'avait pas d'argent.",
        "Ses enfans étoient alors absens.",
        "Der Landwirt hat das Grenzlandgutachten zurücklassen müssen.",
        "Er theilte uns mit, daß die indirecten Steuern zu addiren seyen.",
        "Он не был в городе",
    ],
)
def test_right_text_comes_back_as_it_was(infiller, text):
    assert corrections(text)[0].text == infiller.correct(text).text == text


def test_right_text_comes_back_even_among_bad_scans():
    *mended, last = corrections(SCAN, SCAN, " ".join(RIGHT))
    assert mended[0].text.startswith("The prisoner was charged with stealing a silver watch from the shop.")
    assert last.text == " ".join(RIGHT)


PARTS = [
    "tbe",
    "aud",
    "was",
    "x",
    "l",
    "not",
    "no",
    "wasnt",
    "don't",
    "5",
    "5g",
    "CO2",
    "two",
    "❤️",
    "он",
    "café",
    "Prisk",
]


@given(st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from([" ", " ", "\n", ", "])), max_size=8))
def test_at_no_threshold_is_a_number_a_negation_or_another_script_changed(parts):
    text = f"{SCAN} And " + "".join(part + gap for part, gap in parts)
    after = corrections(text, threshold=0.01)[0].text
    for pattern in (r"\w*\d\w*", r"(?i)no|n'?t\b", "two", r"[^\x00-\x7f]", "don't"):
        assert len(regex.findall(pattern, after[-len(text) + len(SCAN) - 9 :])) >= len(
            regex.findall(pattern, text[len(SCAN) :])
        )


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("He wasnt at home on that night.", "He wasn't at home on that night."),
        ("Hello wor1d, this is a test.", "Hello world, this is a test."),
        ("lt is a very bad case.", "It is a very bad case."),
        ("I did not recieve teh letter.", "I did not receive the letter."),
        ("Il n'y a pas de probleme avec cette methode.", "Il n'y a pas de problème avec cette méthode."),
        ("Il dit qu ' il est parti, et cest vrai.", "Il dit qu'il est parti, et c'est vrai."),
        (
            "Die Auswande\nrung nimmt zu, unb die Straßc ist leer.",
            "Die Auswande-\nrung nimmt zu, und die Straße ist leer.",
        ),
        ("La casa es muy importnate para la familia.", "La casa es muy importante para la familia."),
    ],
)
def test_the_language_needs_no_flag(wrong, right):
    assert corrections(wrong)[0].text == right


def test_a_number_that_opens_a_word_keeps_its_value():
    text = "Die 7tägige Reise unb ein 6seitiges Heft sind für bie Kinber."
    assert regex.findall(r"\d\w+", corrections(text, threshold=0.01)[0].text) == ["7tägige", "6seitiges"]


def test_no_candidate_loses_an_elided_negation():
    (correction,) = corrections("Il dit que le roi n'avaii pas vu la ville, et il n'est pas venu.", threshold=0.01)
    assert {each.text[:2] for change in correction.changes if "n'" in change.was for each in change.alternatives} == {
        "n'"
    }


def test_each_part_of_a_document_is_read_in_its_own_language():
    french = "Il n'y a pas de probleme avec cette femme, car elle est partie dans la nuit."
    assert corrections(SCAN, french)[1].text == french.replace("probleme", "problème")


def test_a_short_line_is_read_in_the_second_language_of_its_document():
    english = words_of("The prisoner said that he was not at home on that day.")
    polish = words_of("Nie wiem, czy to jest tak, jak było przez cały czas.")
    short = ["colon", "jeszcze", "raz"]
    assert languages.codes_of([*[english] * 30, short])[-1] == "en"
    assert languages.codes_of([*[english] * 30, *[polish] * 5, short])[-1] == "pl"


def test_a_contraction_keeps_its_one_letter_word_unless_that_is_a_misread_capital():
    (correction,) = corrections("Now u've gone, and l've lost my way.", threshold=0.01)
    assert correction.text == "Now u've gone, and I've lost my way."


@pytest.mark.parametrize(
    "text",
    [
        "Gallia est omnis divisa in partes tres, quarum unam incolunt Belgae, aliam Aquitani, tertiam Celtae.",
        "Habari za asubuhi rafiki yangu, ninafurahi kukuona tena leo hapa sokoni.",
    ],
)
def test_a_language_that_is_not_known_stays_and_gets_a_notice(infiller, caplog, text):
    correction = infiller.correct(text)
    assert correction.text == text
    assert "language that neither" in correction.notices[0]
    assert corrections(SCAN)[0].notices == []


def test_one_line_that_is_beyond_reading_gets_no_notice_and_loads_no_language(monkeypatch):
    loaded = set()
    load = languages.language
    monkeypatch.setattr(languages, "language", lambda code: loaded.add(code) or load(code))
    garbled = "ti lotsiit er tie ti se ot prune tiare re cov ereil san eaxrressed greati it oerre ti aird rontririrrn"
    assert not any(each.notices for each in corrections(*[SCAN] * 20, garbled))
    assert loaded == {"en"}


def test_chat_keeps_its_slang_and_has_its_slips_mended():
    chat = "gonna grab sum snacks lol brb u want smth?\nthx ppl, pls tell me if ur comin tmrw\nomg i did not recieve it"
    assert corrections(chat)[0].text == chat.replace("recieve", "receive")


def test_a_model_touches_no_script_that_it_does_not_read(infiller):
    text = "Он не был в гороле вчера, и я его не видлел."
    assert corrections(text)[0].text != text == infiller.correct(text).text


def test_a_name_changes_only_to_the_documents_own_spelling():
    def name(*others):
        return corrections(SCAN, *others, "Then Mr. Wbitlock left tbe room.")[-1].text.split()[2]

    assert name() == "Wbitlock"
    assert name(*["They called Mr. Whitlock again."] * 3) == "Whitlock"


def test_your_own_words_are_right_and_may_be_written(infiller, tmp_path):
    text = "I did not recieve the zorblatizre."
    (tmp_path / "words.txt").write_bytes("\ufeffRecieve\r\n\r\nzorblatizer\r\n".encode())
    assert infiller.correct(text).text == "I did not receive the zorblatizre."
    for words in (["recieve", "zorblatizer"], tmp_path / "words.txt"):
        assert infiller.correct(text, words=words).text == "I did not recieve the zorblatizer."


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_word_is_read_across_any_line_end(line_end):
    text = f"The prisoner was cbarged with steal-{line_end}ing a silver watch."
    assert corrections(text)[0].text == text.replace("cbarged", "charged")
    assert "stealing" in prose.words(text)
    lost_hyphen = f"Die Auswande{line_end}rung nimmt zu, unb die Straße ist leer."
    assert corrections(lost_hyphen)[0].text == f"Die Auswande-{line_end}rung nimmt zu, und die Straße ist leer."
