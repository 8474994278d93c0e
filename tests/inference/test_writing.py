import dataclasses
import logging
import re

import pytest

from maskgan_tf import Infiller, UserError
from maskgan_tf.errors import WorkLimitError
from maskgan_tf.inference.options import chosen_temperature
from maskgan_tf.models.settings import Sizes
from maskgan_tf.text import prose
from maskgan_tf.text.pretrained import vocabulary_from
from tests import helpers, tiny_bert


@pytest.fixture(scope="module")
def writer(infiller):
    return Infiller(infiller.model, eager_calls=999)


def test_texts_are_distinct_and_whole_unless_a_temperature_is_given(writer):
    raw = writer.sample(30, 6, temperature=writer.temperature, seed=0)
    assert len(set(raw)) < len(raw) == 30
    assert not all(text.endswith(".") for text in raw)
    texts = writer.sample(12, 6, seed=0)
    assert len(set(texts)) == len(texts) == 12
    assert all(text.endswith(".") for text in texts)
    assert texts[:3] == [text for text in dict.fromkeys(raw) if text.endswith(".")][:3]


def test_it_says_why_there_are_fewer(writer):
    result = writer.sample_result(40, 2, "The plot was", seed=0)
    assert {"The plot was good.", "The plot was dull."} <= set(result.texts)
    assert re.match(rf"Wrote {len(result.texts)} of the 40 .* repeated an earlier text", result.notices[0])


def test_no_text_is_the_bare_prompt(writer):
    assert set(writer.sample(3, prompt="The plot was good.", temperature=0.5, seed=0)) == {"The plot was good."}
    texts = writer.sample(3, prompt="The plot was good.", seed=0)
    assert texts
    assert "The plot was good." not in texts


def test_where_nothing_can_end_the_texts_are_cut_off_and_it_says_so(writer):
    result = writer.sample_result(2, 2, seed=0)
    assert [len(text.split()) for text in result.texts] == [2, 2]
    assert "cut off" in result.notices[0]


@pytest.mark.parametrize("temperature", [None, 1.0])
def test_included_words_stand_where_they_belong(writer, temperature):
    texts = writer.sample(6, include="music,dull", temperature=temperature, seed=0)
    assert len(texts) == 6
    assert all(re.fullmatch(r"The (?=.*\bmusic was)(?=.*(was|very) dull).*", text) for text in texts), texts


def test_a_word_that_the_model_lacks_can_be_included(writer):
    texts = writer.sample(2, include=["zebra"], seed=0)
    assert [prose.has_phrase(text, "zebra") for text in texts] == [True, True]


def test_an_included_amount_stands_apart(writer):
    (text,) = writer.sample(1, prompt="The", include="$1", seed=0)
    assert " $1" in text


def test_a_phrase_can_be_banned_even_if_the_prompt_begins_it(writer):
    result = writer.sample_result(20, prompt="The plot was", ban=["Was Good"], temperature=1, seed=0)
    assert (len(result.texts), result.notices) == (20, ())
    assert not any("was good" in text for text in result.texts)


def test_a_phrase_that_the_model_insists_on_can_be_banned(writer):
    (text,) = writer.sample(1, 3, "The plot", ban=["plot was"], temperature=0.1, seed=0)
    assert "plot was" not in text


def test_a_request_is_refused_before_it_starts_and_by_its_own_count(writer):
    with writer.work_limit(2_000), pytest.raises(WorkLimitError, match=r"write 5 texts .* 2 words to include"):
        writer.sample_many(5, 10, include="good,plot")


def test_min_length(writer):
    texts = writer.sample(5, min_length=8, seed=0)
    assert len(texts) == 5
    assert all(len(re.findall(r"\w+", text)) >= 8 for text in texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 3, "min_length": 4}, "more than -*length"),
        ({"include": "good", "ban": "good"}, "in both"),
        ({"include": "good,plot,music", "length": 2}, "do not fit"),
        ({"include": [" "]}, "none of them empty"),
    ],
)
def test_impossible_requests_are_refused(writer, options, message):
    with pytest.raises(UserError, match=message):
        writer.sample(1, **options)


@pytest.mark.parametrize("stored", [None, "hot", 0, 1e9, float("nan")])
def test_a_model_without_a_temperature_has_the_usual_one(stored):
    assert chosen_temperature({"quality": {"sampling_temperature": stored}}) == 0.8


def test_a_sentence_is_whole_and_other_blanks_are_filled_too(writer):
    (result,) = writer.results(["<m:sentence> Go ___ away!"], num_fills=2)
    assert len({fill.text for fill in result.fills}) == 2
    for fill in result.fills:
        assert re.fullmatch(r"The [\w ]+\.", fill.blanks[0])
        assert fill.text == "{} Go {} away!".format(*fill.blanks)
        assert [fill.text[start:end] for start, end in fill.spans] == fill.blanks
        assert 0 < fill.probability < 1
    assert result.fills[0].score >= result.fills[1].score
    assert writer.fill("<m:sentence> Go ___ away!")[0].text == result.fills[0].text
    assert writer.fill("<m:sentence> @", blank="@")[0].text.startswith("<m:sentence> ")
    with pytest.raises(UserError, match="cannot be scored"):
        writer.score("<m:sentence>", ["The plot was good."])


def test_a_masked_model_writes_no_sentence_and_says_once_what_would_write_better(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("maskgan_tf"), "propagate", True)
    caplog.set_level(logging.WARNING, "maskgan_tf.inference")
    vocabulary = vocabulary_from(tiny_bert.write(tmp_path, [*tiny_bert.SPECIALS, "a", "b", "c", "##a"]))
    sizes = Sizes(layers=1, width=8, heads=2, inner_width=12, positions=40, pieces=9, epsilon=1e-5).to_json()
    run = helpers.random_run(tmp_path / "run", dataclasses.replace(vocabulary, grows=False), pretrained_sizes=sizes)
    masked = helpers.eager_infiller(run.path)
    assert not masked.writes_sentences
    assert "cannot write a whole sentence" in masked.results(["a <m:sentence> b"])[0].error
    for _ in range(2):
        masked.sample(1, 2, temperature=1, seed=0)
    # After a command has run, pytest captures each record both at the package's logger and at the root.
    assert len({record for record in caplog.records if "distilgpt2" in record.getMessage()}) == 1


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Mr. Smith paid 3.50. Did he?", ["Mr. Smith paid 3.50.", " Did he?"]),
        ('"Go!" And then', ['"Go!"', " And then"]),
        ("«\xa0Va\xa0!\xa0» Et", ["«\xa0Va\xa0!\xa0»", " Et"]),
        ("So...no. Mr.? Yes", ["So...no.", " Mr.?", " Yes"]),
        ("好。不好", ["好。", "不好"]),
    ],
)
def test_where_sentences_end(text, parts):
    assert prose.sentences(text) == parts


def test_what_counts_as_a_repeat_or_an_included_word():
    assert prose.repeats("Please help me.", "Please help.")
    assert not prose.repeats("I need a new one.", "Please help.")
    assert prose.has_phrase("My Top-up failed", "top up")
    assert prose.has_phrase("l’hôtel's door", "Hôtel")
    assert prose.has_phrase("a $1 fee.", "$1")
    for text, phrase in (("My cards", "card"), ("I can't", "can"), ("1 fee", "$1"), ("$1.50", "$1"), ("C", "C++")):
        assert not prose.has_phrase(text, phrase)


@pytest.mark.parametrize(
    ("left", "right", "text"),
    [("a", "$1", "a $1"), ("a", "#tag", "a #tag"), ("a", "(b)", "a (b)"), ('a "', "b", 'a "b'), ("a", ",", "a,")],
)
def test_what_is_kept_apart(left, right, text):
    assert left + prose.space_between(left, right) + right == text
