"""ModernBERT, XLM-RoBERTa and CamemBERT. The pieces and logits are what `transformers` gives for the same files."""

import dataclasses
import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from maskgan_tf import Config, Infiller, UserError
from maskgan_tf.data.preparation import encode_records, load_corpus
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.sources import Record
from maskgan_tf.models.families import family_of
from maskgan_tf.models.positions import Positions
from maskgan_tf.store.loading import open_model
from maskgan_tf.text import blanks, markers, tokenizer_files
from maskgan_tf.text.lookups.byte_pairs import BytePairs
from tests import helpers, tiny_layouts
from tests.models.test_masked_lm import hiding_word
from tests.text.learnt import ids_of
from tests.text.test_pretrained import expanded, folder_of

WRITERS = {
    "modernbert": tiny_layouts.write_modernbert,
    "xlm-roberta": tiny_layouts.write_xlm_roberta,
    "camembert": functools.partial(tiny_layouts.write_xlm_roberta, model_type="camembert"),
}
TEXT = "a cat, the cats, a cat"


@pytest.fixture(scope="module")
def infillers(tmp_path_factory):
    folders = {name: write(tmp_path_factory.mktemp(name)) for name, write in WRITERS.items()}
    return {name: Infiller(open_model(f"hf://{folder}"), eager_calls=999) for name, folder in folders.items()}


@pytest.mark.parametrize(
    ("name", "number", "want"),
    [
        ("modernbert", 0, [2.0675, 0.7762]),  # At the start, a word has its pieces with and without a space.
        ("modernbert", 3, [-2.0385, -1.2040]),
        ("modernbert", 7, [2.0267, 1.0131]),
        ("xlm-roberta", 0, [-0.1158, 0.1133]),
        ("xlm-roberta", 3, [-0.2668, -0.1454]),
        ("camembert", 7, [-0.7399, -0.5798]),
    ],
)
def test_one_blank_has_the_published_logits(infillers, name, number, want):
    vocabulary = infillers[name].model.vocabulary
    logits = infillers[name].generator.read_window(hiding_word(TEXT, number, vocabulary))[0].numpy()[0]
    the, a, cat = (logits[vocabulary.tokens.index(word)] for word in ("the", "a", "cat"))
    np.testing.assert_allclose([the - cat, a - cat], want, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "text", "pieces"),
    [
        ("modernbert", "cat  the    cat     a\n\n the 12", "c|at|  |the|   |Ġcat|   |  |a|Ċ|Ċ|Ġthe|Ġ|12"),
        ("modernbert", "cafe\u0301 ê\u0323", "c|a|f|Ã©|Ġ|á|»|ĩ"),
        ("xlm-roberta", "the cats, (the cat)...", "▁the|▁ca|ts|,|▁(|the|▁cat|)|..."),
        ("xlm-roberta", "ﬁne\xa0ａ\tcat", "▁fin|e|▁a|▁cat"),
        ("xlm-roberta", "l'acte  猫猫 zz€ cat", "▁l|'|a|c|t|e|▁|猫|猫|▁|<unk>|<unk>|▁cat"),  # Theirs joins the <unk>s.
    ],
)
def test_a_model_reads_the_pieces_of_its_published_tokenizer(infillers, name, text, pieces):
    assert expanded(infillers[name].tokenizer, text) == pieces.replace("|", " ")


def test_byte_pairs_can_split_digits(tmp_path):
    files = {"tokenizer.json": tiny_layouts.byte_pairs_json(splits_digits=True)}
    published = tokenizer_files.read(folder_of(tmp_path, files)).published
    _, ids = BytePairs(published)(tf.constant(["a 12 \t12\n\n"]))
    assert " ".join(published.pieces[piece] for piece in ids) == "a Ġ 1 2 Ġ ĉ 1 2 Ċ Ċ"


def test_sentencepiece_finds_the_best_of_all_cuts(infillers):
    scores = tiny_layouts.SCORED_PIECES

    def best(text):
        cuts = [scores[text[:n]] + best(text[n:]) for n in range(1, len(text) + 1) if text[:n] in scores]
        return max(cuts, default=0)

    @settings(max_examples=15)
    @given(st.lists(st.sampled_from(["ca", "t", "s", "the", "a", "e", " c"]), min_size=1, max_size=6).map("".join))
    def check(text):
        pieces = expanded(infillers["xlm-roberta"].tokenizer, text).split()
        assert "".join(pieces) == "▁" + text.strip().replace(" ", "▁")
        assert sum(scores[piece] for piece in pieces) == pytest.approx(best("".join(pieces)))

    check()


def test_only_the_first_word_of_a_text_gets_sentencepieces_opening_space(infillers):
    tokenizer = infillers["xlm-roberta"].tokenizer
    want = ids_of(tokenizer, "the cat, the")
    assert [tokenizer.vocabulary.tokens[token] for token in want] == ["the", "cat", ",", "the"]
    assert encode_records([Record("the cat, the", None)], tokenizer.vocabulary).ids.tolist()[:-1] == want
    slots = blanks.parse(tokenizer, tf.constant(["the ___, the"]), markers.DEFAULT_MARKER, with_patterns=False).slots
    assert slots.tokens.numpy()[0].tolist() == [want[0], 0, *want[2:], blanks.EMPTY]


def test_a_word_may_start_with_the_bare_space_piece(infillers):
    (fill,) = infillers["xlm-roberta"].fill("the <w:é?> cat")
    assert fill.blanks[0].startswith("é")


def test_decoding_with_local_attention_equals_reading_the_filled_text(infillers):
    generator = infillers["modernbert"].generator
    the, cat, a = (infillers["modernbert"].model.vocabulary.tokens.index(word) for word in ("the", "cat", "a"))
    batch = helpers.batch_of([[0, the, cat, a, cat, the, a, cat, 0]], [[1, 1, 0, 0, 1, 0, 1, 0]])
    context = generator.encode(batch)
    decoder = generator.decoder(context, batch, batch.missing, 1)
    state = decoder.start()
    for step, want in enumerate(generator.read_window(batch)[0]):
        got = decoder.logits(state, tf.constant(step), Positions(tf.constant([[True]]), generator.compute))
        np.testing.assert_allclose(got[0], want, atol=1e-4)
        state = decoder.advance(state, tf.constant(step), batch.targets[batch.missing][step][None, None])


def test_adapters_start_as_no_change_and_can_be_merged(infillers):
    model = infillers["modernbert"].model
    adapted = dataclasses.replace(model.settings, trained_layers=1, adapter_rank=2)
    family = family_of(adapted)(adapted, model.vocabulary)
    family.initialize(0)
    family.warm_start(model.weights)
    batch = hiding_word(TEXT, 3, model.vocabulary)
    published = infillers["modernbert"].generator.read_window(batch)[0]
    np.testing.assert_allclose(family(batch), published, atol=1e-5)

    lower = {name: weight for name, weight in family.trained_by("generator").items() if ".blocks.0." in name}
    assert {name.split(".", 5)[-1] for name in lower} == {"adapter.down", "adapter.up"}
    adversarial = family_of(adapted)(adapted, model.vocabulary, adversarial=True)
    assert not any(
        "adapter" in name for role in ("generator", "discriminator") for name in adversarial.trained_by(role)
    )
    for weight in lower.values():
        weight.assign(np.random.default_rng(0).normal(0, 0.3, weight.shape).astype(np.float32))
    assert np.abs(family(batch) - published).max() > 0.01
    np.testing.assert_allclose(family.load(adapted, model.vocabulary, family.arrays())(batch), family(batch), atol=1e-4)


def test_modernbert_as_transformers_5_describes_it(infillers, tmp_path):
    bases = {"full_attention": {"rope_theta": 90}, "sliding_attention": {"rope_theta": 3}}
    kinds = ["full_attention", "sliding_attention", "full_attention"]
    others = {"global_attn_every_n_layers": 3, "global_rope_theta": 1, "local_rope_theta": 1}
    folder = tiny_layouts.write_modernbert(tmp_path, layer_types=kinds, rope_parameters=bases, **others)
    assert open_model(f"hf://{folder}").settings.sizes == infillers["modernbert"].model.settings.sizes


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"norm_bias": True}, "norm_bias"),
        ({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "yarn"),
        ({"num_hidden_layers": 2}, "tensors that its architecture does not"),
        ({"layer_types": ["full_attention"]}, "damaged"),
    ],
)
def test_another_modernbert_is_refused(tmp_path, config, cause):
    with pytest.raises(UserError, match=cause):
        open_model(f"hf://{tiny_layouts.write_modernbert(tmp_path, **config)}")


def test_a_saved_sentencepiece_has_only_core_ops(infillers):
    tokenizer = infillers["xlm-roberta"].tokenizer
    encode = tf.function(tokenizer.encode, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    assert encode([TEXT, ""]).ids.numpy().tolist() == ids_of(tokenizer, TEXT)
    graph = encode.get_concrete_function().graph.as_graph_def()
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert all(hasattr(tf.raw_ops, node.op) for node in nodes)


@pytest.mark.parametrize("layers", [12, 13])
def test_a_model_of_any_depth_has_steps_for_the_adversarial_stages_if_they_are_named(infillers, text_file, layers):
    model = infillers["modernbert"].model
    corpus = load_corpus(DataConfig(data_path=text_file), model.vocabulary)
    sizes = dataclasses.replace(model.settings.sizes, layers=layers)
    values = Config().values() | {"sequence_length": 32, "adapter_rank": None, "trained_layers": None}
    chosen = family_of(model.settings).defaults(corpus, values | {"pretrained_sizes": sizes.to_json()})
    assert min(chosen["dis_steps"], chosen["gan_steps"]) > 0
