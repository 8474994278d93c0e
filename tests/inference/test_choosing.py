import types

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.inference.writing.choosing import best_texts

# It likes long texts, and texts that end in b.
RUNTIME = types.SimpleNamespace(
    ids=lambda texts: texts,
    realness=lambda texts, label: np.array([len(text) + 0.5 * text.endswith("b") for text in texts]),
)


def draws(count):
    rng = np.random.default_rng(0)
    return iter(["a" * rng.choice([2, 8], p=[0.7, 0.3]) + rng.choice(["a", "b"]) for _ in range(count)])


def test_texts_are_chosen_at_the_real_lengths_and_not_for_their_length():
    for lengths, long_share in (([3, 9], 0.5), ([3], 0), ([], 0.3)):
        chosen = list(best_texts(RUNTIME, draws(2400), 300, 8, 0, lengths, 0))
        assert len(chosen) == 300
        assert abs(np.mean([len(text) == 9 for text in chosen]) - long_share) < 0.03
        assert np.mean([text.endswith("b") for text in chosen]) > 0.95


@given(st.integers(0, 300), st.integers(0, 300), st.integers(2, 9))
def test_no_draw_comes_twice_and_none_is_withheld(available, count, best_of):
    texts = [str(number) for number in range(available)]
    chosen = list(best_texts(RUNTIME, iter(texts), count, best_of, 0, [1, 2], 0))
    assert len(chosen) == len(set(chosen)) == min(count, available)
