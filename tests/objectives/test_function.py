"""Loading and calling a user's function, and what its scores earn."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.errors import FunctionError, UserError
from maskgan_tf.objectives import user_reward
from maskgan_tf.objectives.function import BATCH_TEXTS, TextFunction


def test_each_distinct_text_is_scored_once_in_batches():
    calls = []

    def length(texts):
        calls.append(list(texts))
        scores = [len(text) for text in texts]
        texts.clear()
        return scores

    function = TextFunction.of(length, "--flag")
    texts = ["a" * (n % 100) for n in range(300)]
    assert function(texts).tolist() == [len(text) for text in texts]
    assert function(["aa", "b"]).tolist() == [2, 1]
    assert [len(call) for call in calls] == [BATCH_TEXTS, 100 - BATCH_TEXTS, 1]


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, tf.constant, lambda x: np.array(x, bool), np.vstack])
def test_any_kind_of_list_will_do(kind):
    assert TextFunction(lambda _: kind([1, 0]), "f")(["a", "b"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([1], "length 1 for 2 texts"),
        (0.5, "returned 0.5. It must take a list"),
        (None, "returned None"),
        ({"a": 1, "b": 2}, "It must take a list"),
        ([1, float("nan")], "nan for 'b'"),
        ([-np.inf, 1], "inf for 'a'"),
        ([1, None], "None for 'b'"),
        (["1", "2"], "'1' for 'a'"),
        (np.ones((2, 2)), r"\[1.0, 1.0\] for 'a'"),
    ],
)
def test_anything_else_is_named(returned, message):
    with pytest.raises(FunctionError, match=message):
        TextFunction(lambda _: returned, "f")(["a", "b"])


def test_a_function_can_map_its_own_helper_over_a_spawn_pool(tmp_path):
    (tmp_path / "pooled_rule.py").write_text(
        "import multiprocessing\n"
        "def helper(text):\n return len(text)\n"
        "def rule(texts):\n"
        " with multiprocessing.get_context('spawn').Pool(1) as pool:\n  return pool.map(helper, texts)\n"
    )
    assert TextFunction.of(f"{tmp_path}/pooled_rule.py:rule", "--flag")(["a", "bcd"]).tolist() == [1, 3]


def test_a_file_does_not_replace_the_module_whose_name_it_has(tmp_path):
    (tmp_path / "re.py").write_text("import re\ndef rule(texts):\n return [len(re.findall('a', t)) for t in texts]")
    assert TextFunction.of(f"{tmp_path}/re.py:rule", "--flag")(["aba"]).tolist() == [2]
    assert __import__("re") is re


def stubborn(texts):
    for _ in range(600):
        try:
            time.sleep(0.01)
        except Exception:
            continue


@pytest.mark.parametrize("hang", [stubborn, lambda _: re.match(r"(a+)+$", "a" * 30 + "b")])
def test_a_hang_is_cut_short(hang):
    function = TextFunction(hang, "slow")
    function.seconds = 0.05
    with pytest.raises(FunctionError, match=r"slow took more than 0\.05 seconds"):
        function(["a"])


def test_the_limit_holds_outside_the_main_thread():
    function = TextFunction(lambda texts: stubborn(texts) if texts == ["slow"] else [1], "f")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(function, ["quick"]).result().tolist() == [1]
        function.seconds = 0.05
        with pytest.raises(FunctionError, match="took more than"):
            pool.submit(function, ["slow"]).result()


def test_a_file_runs_as_a_script_would_and_shows_its_own_traceback(tmp_path, capsys):
    (tmp_path / "neighbour_of_rule.py").write_text("WORD = 'é'", "utf-8")
    source = (
        "from neighbour_of_rule import WORD\ndef rule(texts):\n print(1)\n return [1 / t.count(WORD) for t in texts]"
    )
    path = tmp_path / "my: rule.py"
    path.write_text(source, "utf-8-sig", newline="\r\n")
    function = TextFunction.of(f"{path}:rule", "--flag")
    assert function(["éé"]).tolist() == [0.5]
    assert capsys.readouterr().out == ""
    with pytest.raises(FunctionError, match=r'(?s)rule\.py", line 4.*ZeroDivisionError') as raised:
        function(["e"])
    assert "function.py" not in str(raised.value)


@pytest.mark.parametrize(
    ("source", "named", "message"),
    [
        ("", "rule.py", "as in rules.py:score"),
        ("", "other.py:f", "there is no file"),
        ("def g(texts): pass", "rule.py:f", "no function f. It has: g"),
        ("def f(:", "rule.py:f", "SyntaxError"),
        ("raise SystemExit(0)", "rule.py:f", "could not be loaded"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(tmp_path, source, named, message):
    (tmp_path / "rule.py").write_text(source)
    with pytest.raises(UserError, match=message):
        TextFunction.of(str(tmp_path / named), "--flag")


@pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (1e300, 0), (1, -1e9)])
def test_scores_of_any_scale_earn_the_same(scale, offset):
    scores = np.array([0.0, 1, 1, 3])

    def earned(scores):
        return user_reward.standardized(user_reward.RecentTexts().share(list("abbc"), scores))

    np.testing.assert_allclose(earned(scores * scale + offset), earned(scores), atol=1e-5)
    assert user_reward.standardized(np.full(3, scale)).tolist() == [0, 0, 0]


def test_ranks_spread_crowded_scores_and_keep_ties():
    assert user_reward.ranked(np.array([0.999, 0.001, 0.002, 0.001])).tolist() == [3, 0.5, 2, 0.5]
    assert user_reward.standardized(user_reward.ranked(np.zeros(0))).size == 0


def test_copies_of_a_text_share_one_reward():
    recent = user_reward.RecentTexts()
    assert recent.share(["good", "good", "fine", "bad"], np.array([9.0, 9, 7, 1])).tolist() == [5, 5, 7, 1]
    assert recent.share(["good", "good", "other"], np.array([9.0, 9, 9])).tolist() == [3, 3, 9]
