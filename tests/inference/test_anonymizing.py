import csv
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import maskgan_tf
from maskgan_tf import Infiller, UserError
from maskgan_tf.data.fingerprints import Originals, fingerprint
from maskgan_tf.data.tables import Record
from maskgan_tf.inference.anonymizing import anonymizer, names, patterns
from maskgan_tf.inference.anonymizing.inventing import Inventor
from maskgan_tf.inference.anonymizing.patterns import DetailKind
from maskgan_tf.models import hub
from maskgan_tf.models.masked_lm.tagger import NameTagger
from maskgan_tf.store.run import Run
from tests import helpers, tiny_bert


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return str(tiny_bert.write_tagger(tmp_path_factory.mktemp("tagger")))


def found(text):
    return [
        (text[start:end], kind) for start, end, kind in anonymizer.merged(text, list(patterns.details_in(text)), [])
    ]


@pytest.mark.parametrize(
    ("detail", "kind"),
    [
        ("jo.o'neil+bank@mail.example.org", DetailKind.EMAIL),
        ("https://example.org/u/jo?id=3", DetailKind.WEB),
        ("@jo_neil", DetailKind.WEB),
        ("4539 1488 0343 6467", DetailKind.CARD),
        ("gb29 nwbk 6016 1331 9268 19", DetailKind.CARD),
        ("DE89370400440532013000", DetailKind.CARD),
        ("+44 (0)20 7946 0958", DetailKind.TELEPHONE),
        ("(415) 555-0132", DetailKind.TELEPHONE),
        ("07700 900123", DetailKind.TELEPHONE),
        ("3rd of March, 1985", DetailKind.DATE),
        ("03.04.1985", DetailKind.DATE),
        ("flat 2, 14b old mill road, ls1 4ab", DetailKind.STREET),
        ("12 rue de la Paix", DetailKind.STREET),
        ("Goethestraße 5", DetailKind.STREET),
        ("43, Half Nichol-street", DetailKind.STREET),
        ("Calle Mayor 14", DetailKind.STREET),
        ("12-34-56", DetailKind.CODE),
        ("4821", DetailKind.CODE),
        ("krendoxil4492", DetailKind.CODE),
    ],
)
def test_a_detail_with_a_form_is_found_whole_and_replaced(detail, kind):
    assert found(f"So, {detail}. Thanks") == [(detail, kind)]
    made_up = Inventor((), seed=0)(kind, detail)
    assert made_up != detail
    assert len(found(f"So, {made_up}. Thanks")) == 1


def test_amounts_times_and_ordinary_numbers_stay():
    assert (
        found("In 2019 I paid £1200, £4 15s, 20.00, 1,500.50 euros and 3000 at 10:30am, 3 days in a row, on the 21st.")
        == []
    )


@given(
    st.lists(st.sampled_from(["12", "4821", " ", "-", "@", "a", ".", "Mill", "Road", "é", "😀", "\udcff", "+", "\n"]))
)
def test_details_are_in_order_and_apart_and_can_be_replaced(parts):
    text = "".join(parts)
    details = anonymizer.merged(text, list(patterns.details_in(text)), [])
    bounds = [bound for detail in details for bound in detail[:2]]
    assert bounds == sorted(bounds)
    assert all(Inventor((), 0)(kind, text[start:end]) for start, end, kind in details)


def test_the_tagger_gives_places_in_characters_also_past_its_window(tagger):
    texts = ["é😀 " + "the gloaming plot " * 30 + "Zelda, in LEEDS", "", "\udcff zelda"]
    tagged = NameTagger(hub.Repository(tagger))(texts)
    words = [
        [
            (text[start:end], person > 0.9)
            for (start, end), person, place in zip(*its, strict=True)
            if person + place > 0.9
        ]
        for text, its in zip(texts, tagged, strict=True)
    ]
    assert words == [[("Zelda", True), ("LEEDS", False)], [], [("zelda", True)]]


def test_a_model_that_tags_no_names_is_refused(tmp_path):
    with pytest.raises(UserError, match="does not find names"):
        NameTagger(hub.Repository(str(tiny_bert.write(tmp_path))))


def test_each_record_gets_its_own_details_and_the_rest_stays(tagger):
    texts = ["I am Zelda Marsh. Zelda Marsh's.", "it is zelda marsh", "At 3 Mill Way, Leeds now", "Leeds is far"]
    records = [Record(text, "label", "person") for text in [*texts, texts[0]]]
    first, second, address, place, copy = anonymizer.anonymized(records, tagger)
    name = re.fullmatch(r"I am ([A-Z]\w+ [A-Z]\w+)\. \1's\.", first.text)[1]
    assert re.fullmatch(r"it is ([a-z]+ [a-z]+)", second.text)[1] not in (name.lower(), "zelda marsh")
    assert re.fullmatch(r"At \d+ \w+ \w+ now", address.text)
    assert (first[1:], address.replaced) == (("label", "person", ("names", "names")), ("street addresses",))
    assert (place, copy) == (records[3], first)


def test_a_name_that_was_tagged_somewhere_is_found_everywhere(monkeypatch):
    texts = [
        "I am will power",
        "will power here",
        "it will work",
        *["top up"] * 25,
        "thanks, sky page",
        "I will",
        "will it",
    ]
    tags = [[[5, 9, 0.9, 0], [10, 15, 0.9, 0]], [], [], [[0, 3, 0.3, 0]], *[[]] * 27]
    monkeypatch.setattr(names, "_cached_tags", lambda *_: tags)
    spans = [anonymizer.merged(text, *its) for text, its in zip(texts, names.names_and_places(texts, ""), strict=True)]
    got = [text[start:end] for text, its in zip(texts, spans, strict=True) for start, end, _ in its]
    assert got == ["will power", "will power", "sky page"]


@pytest.mark.parametrize(
    ("text", "tags", "details"),
    [
        ("it's dawn again, no card", [], ["dawn"]),
        ("my name is brook trout and i moved to 3 hunt hollow", [], ["brook trout", "3 hunt hollow"]),
        ("this is miles from home, my name is wrong", [], []),
        ("On Acacia Avenue", [[3, 9, 0, 0.9], [10, 16, 0, 0.9]], ["Acacia Avenue"]),
        ("Kind regards. I was", [[0, 4, 0.3, 0], [14, 15, 0.9, 0]], []),
        ("Bill paid the bill", [[0, 4, 0.9, 0]], ["Bill"]),
        ("王先生来了", [[0, 1, 0.9, 0]], ["王"]),
    ],
)
def test_ordinary_words_are_names_only_where_they_are_used_as_names(text, tags, details, monkeypatch):
    monkeypatch.setattr(names, "_cached_tags", lambda *_: [tags])
    (its,) = names.names_and_places([text], "")
    assert [text[start:end] for start, end, _ in anonymizer.merged(text, *its)] == details


def test_no_made_up_name_is_a_word_of_the_text():
    taken = {Inventor((), seed)(DetailKind.NAME, "x") for seed in range(50)}
    assert taken.isdisjoint(Inventor(taken, seed)(DetailKind.NAME, "x") for seed in range(50))


@pytest.fixture(scope="module")
def anonymized_run(tagger, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    words = {"pos": ["good", "great", "fine", "warm", "kind"], "neg": ["bad", "dull", "poor", "cold", "rude"]}
    pick = random.Random(0).choices
    rows = [(" ".join(pick(words[label], k=5)) + ".", label, number) for number, label in enumerate([*words] * 60)]
    rows += [(f"{text} I am Zelda Marsh, on 07700 900123.", label, "z") for text, label, _ in rows[:40]]
    with (folder / "tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label", "customer"), *rows])
    settings = {"label_field": "label", "anonymize": True, "name_model": tagger, "valid_fraction": 0.3}
    config = helpers.tiny(
        folder / "tickets.csv", folder / "run", **settings, learning_rate=0.03, mle_steps=60, sequence_length=14
    )
    return maskgan_tf.train(config, summarize=False)


def test_the_run_holds_no_detail_and_says_what_it_replaced(anonymized_run, cli):
    run = Run(anonymized_run)
    assert "am" in run.vocabulary().tokens
    stored = b"".join(path.read_bytes() for path in run.path.rglob("*") if path.is_file()).lower()
    assert not re.search(b"zelda|marsh|900123", stored)
    assert run.card({})["data"]["anonymized"] == "names 40, telephone numbers 40"
    printed = cli("train", f"--base_directory={run.path}", "--stages=mle", "--max_minutes=0.001")
    assert "Replaced by made-up ones: names 40, telephone numbers 40." in printed.err
    assert "Use its --anonymize=True" in cli("train", f"--base_directory={run.path}", "--noanonymize", status=2).err


def test_held_out_text_is_anonymized_even_for_a_model_that_could_spell_it(anonymized_run, tagger, tmp_path):
    from maskgan_tf.data.preparation import load_corpus
    from maskgan_tf.data.settings import DataConfig
    from maskgan_tf.inference.mending import mend_for

    path = anonymized_run.parent / "tickets.csv"
    config = DataConfig(data_path=path, test_path=path, tokenizer="char", anonymize=True, name_model=tagger)
    corpus = load_corpus(config, mend=mend_for(config))
    for split in corpus.splits.values():
        text = "".join(corpus.vocabulary.tokens[token] for record in split.records() for token in record)
        assert "am" in text
        assert "Marsh" not in text


def test_a_run_from_an_anonymized_one_anonymizes_its_own_text(anonymized_run, text_file, tmp_path):
    from maskgan_tf.training import resolver

    config = maskgan_tf.Config().replace(init_from=anonymized_run, data_path=text_file, base_directory=tmp_path / "b")
    assert resolver.resolve(config, {})[0].data.anonymize


def test_no_temperature_gives_a_copy(anonymized_run):
    infiller = helpers.eager_infiller(anonymized_run)
    originals = Originals(*infiller.model.fingerprints.values())
    texts = infiller.sample(10, temperature=1.0, seed=0)
    assert texts
    assert not any(originals.has_near(fingerprint(text)) for text in texts)


def test_evaluate_reports_on_its_rows_and_no_export_has_fingerprints(anonymized_run, cli, tmp_path):
    report = json.loads(cli("evaluate", f"--model={anonymized_run}", "--per_label=4", "--json").out)["handing_on"]
    assert report["anonymized"].startswith("names 40")
    assert report["nearness"]["its rows"]["near_copies"] == 0
    assert report["nearness"]["held-out real rows"]["near_copies"] > 0
    ours, real = report["classifier"].values()
    assert ours["classifier_accuracy"] > 0.9
    assert ours["learnt_rows"] == real["learnt_rows"] == report["nearness"]["its rows"]["count"]

    exported = Infiller.load(Infiller.load(anonymized_run).save(tmp_path / "a.maskgan")).model
    assert (exported.is_anonymized, exported.fingerprints) == (True, {})
