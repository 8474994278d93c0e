"""The report and the blind study, in Chromium."""

import json
import shutil

import pytest

from maskgan_tf.evaluation import report

HOSTILE = '<img src=x onerror="document.title=1"></script>'


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        yield page
        assert problems == []


def test_the_report(trained, tmp_path, cli, page):
    arguments = [f"--model={trained}", f"--report={tmp_path}/r.html", "--samples=200", "--temperatures=0.5,2", "--json"]
    results = json.loads(cli("evaluate", *arguments).out)
    assert results["infill_bleu"]["bleu"] > results["infill_bleu"]["bleu_left_empty"]
    assert results["lm_perplexity"] > results["infill_perplexity"]
    for curve in results["curves"].values():
        assert [point["judge_perplexity"] for point in curve] == sorted(point["judge_perplexity"] for point in curve)
    report.check_path(tmp_path / "r.html", None)  # A later report may replace it.
    page.goto((tmp_path / "r.html").as_uri())
    assert page.inner_text("h1 + #summary").startswith("The model restores a hidden word")
    assert page.locator("#summary .example").count() == 3
    assert page.inner_text("#verdict") == results["verdict"]["text"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert page.locator("#samples li").count() == 12
    assert page.locator("#samples span[title]").count() > 12
    assert "same run" in page.inner_text("body")


def test_a_study_is_blind_and_scripted_clicks_are_tallied(trained, tmp_path, cli, page):
    (tmp_path / "mine.txt").write_text("".join(f"{HOSTILE} {n}\n" for n in range(8)))
    cli("human_eval", f"--systems={tmp_path}/mine.txt,{trained}:mle,real", f"--output={tmp_path}/study", "--pairs=4")
    path = tmp_path / "study" / "rate.html"
    assert not any(name in path.read_text("utf-8") for name in ("mine.txt", ":mle", "trained"))
    page.goto(path.as_uri())
    assert page.title() == "Compare the texts"
    for section in page.locator("section").all():
        sides = [HOSTILE in text for text in section.locator(".texts p").all_inner_texts()]
        section.locator(f"input[name$=overall][value={'AB'[sides.index(True)] if any(sides) else 'tie'}]").check()
    page.reload()
    assert page.inner_text("#count") == "12 of 36 answered"
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "ratings.json")
    tally = ["human_eval", f"--key={tmp_path}/study/key.json", tmp_path / "ratings.json"]
    rows = json.loads(cli(*tally, "--json").out)["results"]
    assert [(row["prefer_first"], row["tie"], row["ratings"]) for row in rows] == [(1, 0, 4), (1, 0, 4), (0, 1, 4)]
    assert "same rater" in cli(*tally, tmp_path / "ratings.json", status=2).err
