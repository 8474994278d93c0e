"""The server's own API: a route for each thing that `Infiller` does."""

import asyncio
import functools
import re
from collections.abc import Sequence

from fastapi import APIRouter, Response

from maskgan_tf.documents.passage import Verbatim
from maskgan_tf.inference.options import Correcting, Decoding, Sampling, Writing
from maskgan_tf.inference.results import Correction, Result
from maskgan_tf.serving import schema
from maskgan_tf.serving.schema import reply
from maskgan_tf.serving.service import Service


def add_routes(router: APIRouter, service: Service) -> None:
    infiller = service.infiller
    cost = service.cost
    check_label = infiller.model.vocabulary.label_id

    @router.post("/v1/fill", response_model=schema.FillReply)
    async def fill(request: schema.FillRequest) -> Response:
        """Fills the blanks of each text. A text that cannot be filled gets an `error`, and the others their fills."""
        results = await service.fill(request.texts, **request.given(Decoding))
        return await _results(results)

    @router.post("/v1/score", response_model=schema.FillResult)
    async def score(request: schema.ScoreRequest) -> Response:
        """Ranks your own fills of one text, best first."""
        call = functools.partial(infiller.score, request.text, request.fills, request.label, request.blank)
        price = await service.price(cost.charge_scores, request.text, request.fills, request.blank)
        fills = await service.batcher.call(call, price)
        unknown = dict.fromkeys(word for fill in fills for word in fill.unknown)
        return reply(await asyncio.to_thread(Result(request.text, fills, tuple(unknown)).to_json))

    @router.post("/v1/sample", response_model=schema.SampleReply)
    async def sample(request: schema.SampleRequest) -> Response:
        """Writes new texts, from a prompt or from nothing. Where there are fewer, a notice says why."""
        options = request.given(Writing)
        call = functools.partial(infiller.sample_result, request.count, request.length, request.prompt, **options)
        included = len(Writing(**options).include)
        length = request.length or cost.window
        price = await service.price(cost.charge_samples, request.prompt, request.count, length, included)
        samples = await service.batcher.call(call, price)
        return reply({"texts": samples.texts} | ({"notices": samples.notices} if samples.notices else {}))

    @router.post("/v1/augment", response_model=schema.AugmentReply)
    async def augment(request: schema.AugmentRequest) -> Response:
        """Makes variants of each text. Where there are too few good ones, it gives fewer."""
        options = request.given(Sampling)
        check_label(options.get("label"))
        price = await service.price(cost.charge_variants, request.texts, request.variants)
        notices = await service.notices(**options)
        options["keep"] = _pattern_of(request.keep)

        def variants(text: str) -> list[str]:
            return infiller.augment([text], request.variants, request.share, **options)[0]

        return reply({"results": await service.each(request.texts, "variants", variants, price), **notices})

    @router.post("/v1/correct", response_model=schema.CorrectReply)
    async def correct(request: schema.CorrectRequest) -> Response:
        """Mends the wrong words of each text. A change's `start` and `end` count code points in the `input`."""
        options = request.given(Correcting)
        options["keep"] = _pattern_of(request.keep)
        price = await service.price(cost.charge_corrections, request.texts)
        passages = list(map(Verbatim, request.texts))
        corrections = await service.batcher.call(lambda: list(infiller.correct_passages(passages, **options)), price)
        return await _results(corrections)

    @router.post("/v1/surprise", response_model=schema.SurpriseReply)
    async def surprise(request: schema.TextsRequest) -> Response:
        """Gives each word's probability when it alone is hidden. Its `start` and `end` count code points."""
        check_label(request.label)
        price = await service.price(cost.charge_words, request.texts)
        words = functools.partial(infiller.word_probabilities, label=request.label)
        return reply({"results": await service.each(request.texts, "words", words, price)})

    @router.post("/v1/looks_real", response_model=schema.LooksRealReply)
    async def looks_real(request: schema.TextsRequest) -> Response:
        """Gives the probability that each token belongs where it stands, and was not swapped in at random."""
        check_label(request.label)
        price = await service.price(cost.charge_words, request.texts)

        def tokens(text: str) -> list[dict[str, object]]:
            return [{"token": token, "probability": p} for token, p in infiller.looks_real(text, request.label)]

        return reply({"results": await service.each(request.texts, "tokens", tokens, price)})

    @router.get("/v1/model", response_model=schema.ModelCard)
    async def model() -> Response:
        """The model card, the labels and the server's limits."""
        return reply(await service.card())


async def _results(results: Sequence[Result | Correction]) -> Response:
    """In a thread, since a large reply would hold up the event loop."""
    return reply({"results": await asyncio.to_thread(lambda: [result.to_json() for result in results])})


def _pattern_of(phrases: list[str]) -> str | None:
    """Clients give phrases and not a pattern, which could keep the server matching for ever."""
    return "|".join(re.escape(phrase) for phrase in phrases if phrase) or None
