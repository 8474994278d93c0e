"""Vocabularies learnt from a few lines, with no files and no model."""

import collections
import re

import tensorflow as tf

from maskgan_tf.text import blanks, learning, markers, splice
from maskgan_tf.text.strings import split_corpus
from maskgan_tf.text.tokenizer import pattern_for, tokenizer_for


def spellings_in(lines, pattern):
    written = collections.Counter(word.decode() for word in split_corpus(lines, pattern).flat_values.numpy())
    return written + collections.Counter({"": len(lines)})


def learnt(lines, kind="word", token_pattern=None, **changes):
    """The tokenizer of a corpus."""
    written = spellings_in(lines, pattern_for(kind, token_pattern))
    options = {"lowercase": None, "size": 1000, "layout": "records", "labels": []} | changes
    vocabulary = learning.learn_vocabulary(written, lines, tokenizer=kind, token_pattern=token_pattern, **options)
    return tokenizer_for(vocabulary)


def ids_of(tokenizer, text):
    return tokenizer.encode(tf.constant([text])).ids.numpy().tolist()


def words_of(tokenizer, text):
    return [word.decode() for word in tokenizer.encode(tf.constant([text])).words.numpy()]


def respelt(tokenizer, text):
    return tokenizer.decode(tf.constant([ids_of(tokenizer, text)], tf.int32))[0].numpy().decode()


def filled(tokenizer, text, *fills):
    """The text with these words in its blanks, as the product writes it."""
    parsed = blanks.parse(tokenizer, tf.constant([text]), markers.DEFAULT_MARKER)
    tokens = parsed.slots.tokens.numpy()
    tokens[parsed.slots.is_blank.numpy()] = [index for fill in fills for index in ids_of(tokenizer, fill)]
    texts, strings = splice.join(parsed.segments, splice.fill_segments(tokenizer, parsed, tf.constant(tokens[:, None])))
    in_place = iter(string.decode() for string in strings[0, 0].numpy())
    assert re.sub("<m[^>]*>|___", lambda _: next(in_place), text) == texts[0, 0].numpy().decode()
    return texts[0, 0].numpy().decode()
