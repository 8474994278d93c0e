import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.data.batching import TrainingWindows, consecutive_windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.data.masking import MASKS, draw_mask
from tests.helpers import letters

lengths = st.lists(st.integers(0, 12), min_size=1, max_size=6).map(np.array)


def numbered(sizes):
    """Records whose tokens count up from 1."""
    return Split.of(np.split(np.arange(1, sum(sizes) + 1), np.cumsum(sizes)[:-1]), np.zeros(len(sizes), int))


@given(st.sampled_from(sorted(MASKS)), lengths, st.floats(0, 0.99), st.integers(0, 99))
def test_padding_is_never_hidden(strategy, lengths, rate, seed):
    mask = draw_mask(strategy, np.random.default_rng(seed), lengths, 12, rate)
    assert not (mask & (np.arange(12) >= lengths[:, None])).any()
    if strategy != "random":
        assert (mask.any(axis=1) == (lengths > 0)).all()


@given(lengths, st.floats(0, 0.99), st.integers(0, 99))
def test_contiguous_is_one_span_of_the_nearest_size(lengths, rate, seed):
    for row, length in zip(
        draw_mask("contiguous", np.random.default_rng(seed), lengths, 12, rate), lengths, strict=True
    ):
        assert (np.diff(np.flatnonzero(row)) == 1).all()
        assert abs(row.sum() - length * (1 - rate)) <= 0.5 + 1e-6 or row.sum() == 1


@pytest.mark.parametrize(("rate", "blanks"), [(0.5, 10), (0.8, 4), (0.9, 2), (0.0, 20)])
@pytest.mark.parametrize("strategy", ["contiguous", "random"])
def test_counts_are_right_and_reach_both_ends(strategy, rate, blanks):
    mask = draw_mask(strategy, np.random.default_rng(0), np.full(4000, 20), 20, rate)
    assert mask.sum(axis=1).mean() == pytest.approx(blanks, abs=0.1 * (strategy == "random"))
    assert mask.any(axis=0).all()


def test_mixed_has_every_kind():
    rows = {
        "".join("_" if x else "a" for x in row)
        for row in draw_mask("mixed", np.random.default_rng(0), np.full(4000, 6), 6, 0.5)
    }
    assert {"______", "___aaa", "aaa___", "a___aa", "_a_a_a", "aa_aaa"} <= rows


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(2, 9), st.integers(1, 5))
def test_consecutive_windows_cover_every_token_once(sizes, width, batch_size):
    seen = []
    for windows in consecutive_windows(numbered(sizes), letters(layout="records"), width, batch_size):
        for row, length in zip(windows.tokens, windows.lengths, strict=True):
            seen += list(row[1 : length + 1])
            assert length == 0 or row[0] == (0 if row[1] - 1 in np.cumsum([0, *sizes]) else row[1] - 1)
    assert sorted(seen) == list(range(1, sum(sizes) + 1))


def test_rows_of_a_stream_go_on_where_they_stopped():
    training = TrainingWindows(numbered([1000]), letters(), [0], in_order=True)
    for first, second in (
        [training.at(n, 4, 7) for n in (3, 4)],
        list(consecutive_windows(numbered([1000]), letters(), 7, 4))[:2],
    ):
        np.testing.assert_array_equal(first.tokens[:, -1], second.tokens[:, 0])


def test_long_records_are_windowed_and_steps_repeat():
    def steps():
        windows = TrainingWindows(numbered([50, 3]), letters(layout="records"), [0], in_order=False)
        return np.concatenate([windows.at(step, 4, 8).tokens[:, 1:] for step in range(40)])

    assert set(steps().ravel()) == set(range(54))
    np.testing.assert_array_equal(steps(), steps())
