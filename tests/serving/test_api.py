"""The three protocols, against what `Infiller` itself answers."""

import base64
import math
import resource
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import hypothesis
import psutil
import pytest
import requests
import schemathesis
from schemathesis.specs.openapi.checks import positive_data_acceptance

from maskgan_tf.serving.schema import reply

TEXT = "The acting was ___."
PREDICT = "/v1/models/maskgan:predict"


def rounded(value):
    """The last digits of a number depend on the size of its batch."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("options", [{}, {"num_fills": 3, "label": "neg", "ban": ["bad"]}, {"top_k": 3, "seed": 1}])
def test_fills_are_the_infillers(post, infiller, options):
    texts = [TEXT, "😀 The <m:1-2> was good.", "No blank.", "A bad <m:0>.", ""]
    results = post("/v1/fill", {"texts": texts, **options})["results"]
    assert results == rounded([result.to_json() for result in infiller.results(texts, **options)])
    assert ["error" in result for result in results] == [False, False, False, True, False]


def test_clients_at_once_get_the_answers_that_they_get_alone(post):
    texts = [TEXT, "A bad <m:0>.", "The ___ was dull and the plot was <m:1-3>.", "The plot was very " * 30 + "___."]
    bodies = [{"texts": [text], **options} for text in texts for options in ({}, {"decode": "sample", "seed": 3})]
    alone = [post("/v1/fill", body) for body in bodies]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda body: post("/v1/fill", body), bodies * 2)) == rounded(alone * 2)


def test_the_other_routes_are_the_infillers(post, infiller, url):
    text = "The plot was dull."
    scored = post("/v1/score", {"text": TEXT, "fills": ["plot", ["good"]]})["fills"]
    assert scored == rounded([fill.to_json() for fill in infiller.score(TEXT, ["plot", "good"])])
    written = post("/v1/sample", {"count": 3, "prompt": "The plot", "min_length": 4, "seed": 1})["texts"]
    assert written == infiller.sample(3, prompt="The plot", min_length=4, seed=1)
    (varied,) = post("/v1/augment", {"texts": [text], "variants": 2, "seed": 1, "keep": ["plot", "("]})["results"]
    assert [varied["variants"]] == infiller.augment([text], 2, seed=1, keep="plot")
    (surprise,) = post("/v1/surprise", {"texts": [text]})["results"]
    assert surprise["words"] == rounded([vars(word) for word in infiller.word_probabilities(text)])
    (judged,) = post("/v1/looks_real", {"texts": [text]})["results"]
    assert [list(each.values()) for each in judged["tokens"]] == rounded(list(map(list, infiller.looks_real(text))))
    card = requests.get(f"{url}/v1/model").json()
    assert (card["labels"], card["unit"], card["data"]["records"]) == (infiller.labels, "words", 400)
    assert card["example"].startswith("The ")


def test_corrections_are_the_infillers(post, infiller):
    texts = ["😀 The actinq was very good.", "", "The rnusic was dull."]
    results = post("/v1/correct", {"texts": texts, "threshold": 0.3, "keep": ["rnusic", "("]})["results"]
    assert results == rounded([each.to_json() for each in infiller.correct_many(texts, threshold=0.3, keep="rnusic")])
    assert [each["text"] for each in results] == ["😀 The acting was very good.", *texts[1:]]


def test_a_number_that_json_lacks_is_null():
    assert reply({"score": [-math.inf, math.nan]}).body == b'{"score":[null,null]}'


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "JSON object"),
        (b'{"texts": [', 422, "not JSON"),
        (b'{"texts": ["caf\xe9"]}', 400, "UTF-8"),
        (b"[" * 100_000, 400, "JSON"),
        (b'{"texts": ["\\ud83d ___"]}', 422, "texts.0"),
        (b'{"texts": [], "\\ud83d": 1}', 422, ""),
        (b'{"texts": [], "temperature": NaN}', 422, "temperature"),
        ({"texts": TEXT}, 422, "texts"),
        ({"texts": [TEXT], "num_fils": 2}, 422, "num_fils"),
        ({"texts": [TEXT], "num_fills": 0}, 422, "num_fills"),
        ({"texts": [TEXT], "label": "happy"}, 400, "It has: "),
        ({"texts": [TEXT], "allow": ["plot"], "ban": ["plot"]}, 400, "`allow`"),
        ({"texts": [TEXT] * 1001}, 422, "1000"),
        ({"texts": ["<m:100> " * 100], "num_fills": 2000}, 413, "too much work"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_a_sentence(post, body, status, cause):
    assert cause in post("/v1/fill", body, status)["error"]


@pytest.fixture
def _memory_cap():
    """Lets this process, and so its server, take one more gigabyte."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    memory = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_DATA, (getattr(memory, "data", memory.vms) + (1 << 30), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


@pytest.mark.usefixtures("service", "_memory_cap")
@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/v1/fill", {"texts": ["I <m:200> " * 10], "num_fills": 200}),
        ("/v1/score", {"text": "I <m:200> " * 10, "fills": [["a"] * 10]}),
        ("/v1/sample", {"count": 1000, "length": 10_000}),
        ("/v1/augment", {"texts": ["The plot was good. " * 200], "variants": 1000}),
        ("/v1/correct", {"texts": ["The plot was good. " * 200]}),
        ("/v1/correct", {"texts": ["My card is lost" + "." * 50_000 + "and I"]}),
        ("/v1/correct", {"texts": ["The plot was good."] * 200}),
        ("/v1/fill", {"texts": ["The pl[..] was good. " * 200], "notation": "leiden"}),
        ("/v1/fill", {"texts": ["The plot was good. " * 200 + "___"], "num_fills": 200}),
        ("/v1/fill", {"texts": ["I <m:200>"], "decode": "greedy"}),
        ("/v1/score", {"text": TEXT, "fills": ["very good"] * 1000}),
        ("/v1/surprise", {"texts": ["The plot was good."] * 200}),
        ("/v1/looks_real", {"texts": ["The plot was good. " * 200]}),
        ("/", {"inputs": "I <m:200> " * 10}),
        ("/", {"inputs": TEXT, "parameters": {"targets": [f"w{n}" for n in range(5000)]}}),
        (PREDICT, {"instances": ["I <m:200> " * 10]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_route_refuses_too_much_work_before_it_starts(post, service, monkeypatch, route, body):
    monkeypatch.setattr(service.batcher, "max_work", 10_000)
    monkeypatch.setattr(service.batcher, "_max_queue", 0)  # Whatever reaches the queue gets another status.
    assert "too much work" in post(route, body, 413, timeout=60)["error"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/v1/correct", {"texts": ["The actinq was good. " * 20]}),
        ("/v1/augment", {"texts": ["The plot was good. " * 20]}),
        ("/v1/surprise", {"texts": ["The plot was good. " * 20]}),
        ("/v1/sample", {"count": 50}),
    ],
)
def test_a_fill_is_answered_between_two_steps_of_a_long_request(post, service, monkeypatch, route, body):
    filled = []
    give_way = service.batcher._give_way

    def fill_at_the_first_step(running):
        if not filled:
            filled.append(None)
            filled.append(post("/v1/fill", {"texts": [TEXT]}, timeout=60))
        give_way(running)

    monkeypatch.setattr(service.batcher, "_give_way", fill_at_the_first_step)
    post(route, body)
    assert filled[1]["results"][0]["fills"]


def test_ignored_words_and_a_text_with_no_blank_get_notices(post):
    banned = {"ban": ["zebra crossing"]}
    filled, plain = post("/v1/fill", {"texts": [TEXT, "No blank."], **banned})["results"]
    sampled = post("/v1/sample", banned)
    varied = post("/v1/augment", {"texts": ["The plot was dull."], **banned})
    assert all("zebra crossing" in each["notices"][0] for each in (filled, sampled, varied))
    assert plain["fills"][0]["probability"] is None
    assert any("blank" in notice for notice in plain["notices"])


def test_no_target_is_dropped(post):
    parameters = {"targets": ["zebra", "dull", "very good"]}
    scored = post("/", {"inputs": TEXT, "parameters": parameters})
    assert sorted(each["token_str"] for each in scored) == sorted(parameters["targets"])
    assert scored[0]["token_str"] == "dull"
    first, second = post("/", {"inputs": "The plot [MASK] [MASK].", "parameters": parameters})
    assert {each["sequence"] for each in first} == {f"The plot {word} [MASK]." for word in parameters["targets"]}
    assert (len(second), second[0]["token_str"]) == (3, "dull")


@pytest.mark.parametrize("text", ["The plot was dull [MASK]", "The plot was dull<mask>"])
def test_hugging_faces_mask_may_be_a_mark_or_touch_letters(post, text):
    assert "." in [each["token_str"] for each in post("/", {"inputs": text, "parameters": {"top_k": 2}})]
    assert post("/", {"inputs": text, "parameters": {"targets": ["plot", "."]}})[0]["token_str"] == "."


def test_a_full_queue_is_429_for_hugging_faces_clients(post, service, monkeypatch):
    monkeypatch.setattr(service.batcher, "_max_queue", 0)
    assert post("/", {"inputs": TEXT}, 429) == post("/v1/fill", {"texts": [TEXT]}, 503)


def test_hugging_faces_client(url, infiller, post):
    client = huggingface_hub.InferenceClient(url, token="unused")
    found = client.fill_mask("The acting was [MASK].", top_k=3)
    fills = infiller.fill("The acting was <m>.", 3)
    assert [(each.sequence, [each.token_str]) for each in found] == [(fill.text, fill.blanks) for fill in fills]
    assert [each.score for each in found] == rounded([fill.probability for fill in fills])
    assert [infiller.model.vocabulary.tokens[each.token] for each in found] == [each.token_str for each in found]
    limited = client.fill_mask("The acting was <mask>.", targets=["dull", "plot"])
    assert [each.token_str for each in limited] == ["dull", "plot"]
    first, second = client.fill_mask("The [MASK] was [MASK].", top_k=2)
    assert [each.sequence for each in first] == [f"The {each.token_str} was [MASK]." for each in first]
    assert [each.sequence for each in second] == [f"The [MASK] was {each.token_str}." for each in second]
    assert (len(first), len(second)) == (2, 2)
    with pytest.raises(huggingface_hub.errors.BadRequestError, match="no mask"):
        client.fill_mask("The acting was good.")
    assert list(map(len, post("/", {"inputs": [TEXT, TEXT], "options": {"wait_for_model": True}}))) == [5, 5]


def test_tensorflow_servings_requests(url, infiller, post):
    filled = infiller.fill(TEXT)[0].text
    encoded = {"b64": base64.b64encode(TEXT.encode()).decode()}
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
    rows = post(PREDICT, {"instances": [TEXT, {"text": TEXT}, encoded]}, headers=as_curl_sends)
    assert rows == {"predictions": [filled] * 3}
    assert post(PREDICT, {"inputs": [TEXT], "signature_name": "serving_default", "other": 1}) == {"outputs": [filled]}
    assert post("/v1/models/maskgan/versions/1:predict", {"inputs": {"text": [encoded]}}) == {"outputs": [filled]}
    for body in ({}, {"instances": [TEXT], "inputs": [TEXT]}, {"inputs": ["<m:0>"]}, {"inputs": [{"b64": "é"}]}):
        assert list(post(PREDICT, body, 400)) == ["error"]
    assert list(post("/v1/models/other:predict", {"instances": [TEXT]}, 404)) == ["error"]
    status = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert requests.get(f"{url}/v1/models/maskgan").json() == {"model_version_status": [status]}


def test_tensorflow_servings_ranked_fills(infiller, post):
    texts = [TEXT, "The ___ was ___.", "<m:0>"]
    counts = [2, 1, 1]
    rows = [{"text": text, "num_fills": count} for text, count in zip(texts, counts, strict=True)]
    first, second, bad = post(PREDICT, {"signature_name": "ranked_fills", "instances": rows})["predictions"]
    assert first["blanks"] == [[*fill.blanks, ""] for fill in infiller.fill(TEXT, 2)]
    assert second["text"] == [infiller.fill(texts[1])[0].text, ""]
    assert "<m:0>" in bad["error"]
    columns = post(PREDICT, {"signature_name": "ranked_fills", "inputs": {"text": texts, "num_fills": counts}})
    assert columns["outputs"]["count"] == [2, 1, 0]


def test_the_server_keeps_to_its_description(url):
    description = schemathesis.openapi.from_url(f"{url}/openapi.json")
    operations = [found.ok() for found in description.get_all_operations()]
    assert len(operations) == 17

    @hypothesis.settings(max_examples=6, suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(data=hypothesis.strategies.data())
    def check(operation, mode, data):
        # A request of the right form may still name a label that the model lacks, or ask for too much.
        data.draw(operation.as_strategy(mode)).call_and_validate(excluded_checks=[positive_data_acceptance])

    for operation in operations:
        check(operation, schemathesis.GenerationMode.POSITIVE)
        if operation.body:
            check(operation, schemathesis.GenerationMode.NEGATIVE)
