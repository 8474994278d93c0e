import itertools

from maskgan_tf.data.settings import DataConfig
from maskgan_tf.inference.filtering import SampleFilter, texts_in
from maskgan_tf.objectives.function import TextFunction


def test_the_filter_drops_and_counts():
    keep_if = TextFunction(lambda texts: [len(text) - 1 for text in texts], "long")
    kept = SampleFilter(True, unique=True, excluded=[" where’s  it ? "], keep_if=keep_if)
    draws = itertools.chain(["Where's it?", "a", "One", "one", "Two"], itertools.repeat("Three"))
    assert list(kept.select(draws, 2)) == ["One", "Two"]
    assert kept.report() == "Kept 2 of 5 draws (--exclude dropped 1, --keep_if dropped 1, --unique dropped 1)."


def test_case_counts_for_a_model_that_keeps_it():
    assert list(SampleFilter(False, excluded=["CCO"]).select(["cco", "CCO", "cco"], 5)) == ["cco", "cco"]


def test_a_table_is_read_by_the_column_that_the_model_was_trained_on(tmp_path):
    trained_on = DataConfig(text_field="SMILES")
    (tmp_path / "known.csv").write_text("name,SMILES\nethyl alcohol,CCO\n")
    (tmp_path / "drawn.jsonl").write_text('{"text": "CCN"}\n')
    (tmp_path / "lines.txt").write_text("CC\r\n\r\nCO\r\n", "utf-8-sig")
    assert texts_in(tmp_path / "known.csv", {}, trained_on) == ["CCO"]
    assert texts_in(tmp_path / "known.csv", {"text_field": "name"}, trained_on) == ["ethyl alcohol"]
    assert texts_in(tmp_path / "drawn.jsonl", {}, trained_on) == ["CCN"]
    assert texts_in(tmp_path / "lines.txt", {}, trained_on) == ["CC", "CO"]


def test_the_command_filters_and_stops_at_its_limit(trained, tmp_path, cli):
    rules = tmp_path / "rules.py"
    rules.write_text("def plot(texts): return ['plot' in text for text in texts]")
    known = tmp_path / "known.txt"
    known.write_text("the plot was good.\nThe plot was bad.\n")
    flags = [f"--model={trained}", "--seed=0", "--unique", f"--exclude={known}", f"--keep_if={rules}:plot"]
    printed = cli("sample", *flags, "--count=20")
    texts = printed.out.splitlines()
    assert len(set(texts)) == len(texts) == 20
    assert all("plot" in text for text in texts)
    assert not {"The plot was good.", "The plot was bad."} & set(texts)
    assert "Kept 20 of " in printed.err

    printed = cli("sample", *flags, "--count=20", "--max_draws=25", status=2)
    assert 0 < len(printed.out.splitlines()) < 20
    assert "of 25 draws" in printed.err
