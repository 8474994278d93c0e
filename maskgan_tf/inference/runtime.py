"""`Runtime`: the only caller of the graph. It takes and returns Python's and NumPy's values.

Each method traces its graph when that is first worth it, cuts its work into chunks of bounded memory, and charges for
it (see `work.py`). In the examples, `runtime` has a model of toy reviews, and `cloze` is "The plot [was] good.".
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import BATCH_SPEC
from maskgan_tf.decoding.patterns import PatternMatcher, Transitions
from maskgan_tf.decoding.sampling import Sampler
from maskgan_tf.decoding.search import LOGITS_AT_ONCE
from maskgan_tf.errors import UserError
from maskgan_tf.inference import work
from maskgan_tf.inference.calibration import Calibration
from maskgan_tf.inference.graph.clozes import CLOZES_SPEC, TOKENS_AT_ONCE, Clozes
from maskgan_tf.inference.graph.fill import FillArrays, FillGraph, GraphFeatures, SearchOptions, WrittenArrays
from maskgan_tf.inference.graph.tensors import FLAG, FLAGS, IDS, NUMBER, REAL, TEXT, TEXTS, GraphFunction
from maskgan_tf.inference.graph.unlisted import UnlistedWords, unlisted_words
from maskgan_tf.inference.graph.words import WordScores, score_words
from maskgan_tf.inference.options import (
    USUAL_BEST_OF,
    Decoding,
    Sampling,
    chosen_temperature,
    is_near_chance,
    record_lengths,
)
from maskgan_tf.inference.packing import chunks, pack_clozes, pack_continuations
from maskgan_tf.inference.results import MOST_ALTERNATIVES
from maskgan_tf.inference.templates import Cloze, Ids, SearchResult, Template, read_results, read_templates
from maskgan_tf.models.settings import BETTER_DISCRIMINATOR, HUB_PREFIX, MaskedLmSettings
from maskgan_tf.store.model import Model
from maskgan_tf.text import blanks, markers
from maskgan_tf.text.blanks import EMPTY
from maskgan_tf.text.letter_model import LetterModel
from maskgan_tf.text.utf8 import to_bytes, to_text

_LONG_TEXT = 500  # In characters, or tokens of a sample. A longer search takes too many steps to run eagerly.
_EAGER_CALLS_IF_MASKED = 20
_SLOTS_AT_ONCE = 1 << 20
_PIECE_ROWS_AT_ONCE = 64
_SEARCH_OPTIONS = [IDS, FLAGS, IDS, NUMBER, NUMBER, FLAG]
_SAMPLING_OPTIONS = [*_SEARCH_OPTIONS, Sampler(REAL, NUMBER, REAL, NUMBER, IDS)]


class EncodedText(NamedTuple):
    """The tokens of one text, as lists with the fields of `Encoded`. Starts and ends count bytes."""

    ids: list[int]
    known: list[bool]
    words: list[str]
    starts_word: list[bool]
    starts: list[int]
    ends: list[int]

    def unlisted(self, unknown: int) -> list[str]:
        """The words that have the id `unknown`."""
        return [word for token, word in zip(self.ids, self.words, strict=True) if token == unknown]


class Runtime:
    """A model, ready to be called.

    Attributes:
        temperature: at which it writes, unless it is given another.
        reads_ahead: whether a blank's distribution takes in the text after it.
        record_lengths: evenly spaced quantiles of the training records' lengths in tokens; empty if they are unknown.
        has_learnt_to_write: False for a model that has mostly learnt to fill a few blanks.
    """

    def __init__(self, model: Model, guidance: float = 0.0, eager_calls: int | None = None) -> None:
        """`eager_calls` is as for `GraphFunction`."""
        self.generator = model.load_generator(guidance)
        calibration = Calibration.of(model.card)
        if guidance:  # The curves were fitted to the generator alone.
            calibration = Calibration(unknown=calibration.unknown, exponent=calibration.exponent)
        graph = FillGraph(model, self.generator, calibration)
        self.calibration = calibration
        self.vocabulary = model.vocabulary
        self.window = model.window
        self.tokenizer = graph.tokenizer
        self.classes = graph.classes
        self.cost = work.SearchCost(
            self.window, blanks.most_word_tokens(self.tokenizer), self.tokenizer.unit != "other"
        )
        self.temperature = chosen_temperature(model.card)
        self.record_lengths = record_lengths(model.card)
        self.reads_ahead = not self.generator.causal_only
        self.has_learnt_to_write = not (self.reads_ahead and model.settings.is_pretrained)

        if eager_calls is None:
            eager_calls = usual_eager_calls(model)
        self._model = model
        self._graph = graph
        self._function = function = functools.partial(GraphFunction, eager_calls=eager_calls)
        self._searches: dict[tuple[bool, GraphFeatures], GraphFunction] = {}
        fills = functools.partial(tf.TensorSpec, [None, None, None])
        self._encode = function(self.tokenizer.encode, [TEXTS])
        self._parse = function(graph.parse, [TEXTS, TEXT])
        self._spell = function(graph.spell, [TEXTS, TEXT, fills(tf.int32), fills(tf.string)])
        self._sample = function(self._sample_graph, [TEXTS, IDS, IDS, FLAGS, FLAG, *_SAMPLING_OPTIONS])
        self._scores = function(graph.reader.scores, [CLOZES_SPEC])
        self._text_scores = function(graph.reader.text_scores, [CLOZES_SPEC])
        self._next_distributions = function(graph.reader.next_distributions, [CLOZES_SPEC, IDS])
        self._piece_distributions = function(graph.reader.piece_distributions, [CLOZES_SPEC])
        self._token_scores = function(graph.reader.token_scores, [BATCH_SPEC, fills(tf.int32), fills(tf.bool), IDS])

    # Text.

    def encode(self, texts: Sequence[str]) -> list[EncodedText]:
        """The tokens of each text, in which no marker counts.

        >>> runtime.encode(["The plot."])[0].words
        ['The', 'plot', '.']
        """
        if not texts:
            return []
        encoded = self._encode(_strings(texts))
        splits = np.searchsorted(encoded.row, np.arange(len(texts) + 1)).tolist()
        whole = EncodedText(*(getattr(encoded, name).tolist() for name in EncodedText._fields))
        whole = whole._replace(words=list(map(to_text, encoded.words)))
        return [EncodedText._make(field[part] for field in whole) for part in map(slice, splits, splits[1:])]

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text as the generator would write them, which is without those that only spell a word.

        >>> [runtime.vocabulary.tokens[token] for token in runtime.ids(["The plot"])[0]]
        ['the', 'plot']
        """
        return [self.vocabulary.without_spelling(each.ids).tolist() for each in self.encode(texts)]

    def parse(self, text: str, marker: str | None = None) -> Template:
        """Reads the blanks of a text.

        >>> [blank.pattern for blank in runtime.parse("The ___ was g___d.").blanks]
        ['', 'g_d']
        """
        return next(read_templates([text], self._parse(_strings([text]), markers.marker_pattern(marker))))

    def spell(self, texts: Sequence[str], marker: str | None, tokens: np.ndarray, words: np.ndarray) -> np.ndarray:
        """bytes [texts, K, markers]: what K fills write. Their slots are `tokens`, with `words` for their `<unk>`s.

        >>> tokens = np.array([[[runtime.vocabulary.unknown, EMPTY]]])
        >>> runtime.spell(["gr___t"], None, tokens, np.array([[[b"greet", b""]]], object)).tolist()
        [[[b'ee']]]
        """
        return self._spell(_strings(texts), markers.marker_pattern(marker), tokens.astype(np.int32), words)

    # Searching and sampling.

    def search(
        self,
        texts: list[str],
        decoding: Decoding,
        allowed: np.ndarray,
        sampler: Sampler | None = None,
        whole_text: bool = False,
    ) -> list[SearchResult]:
        """Fills one batch with the tokens that are `allowed`, bool [V]. It ranks by the `whole_text` if it must.

        >>> runtime.search(["The plot ___ good."], Decoding(), runtime.classes.fill)[0].proposals[0].blanks
        ['was']
        """
        self.cost.charge_fills(texts, decoding)
        options = SearchOptions(
            labels=np.full(len(texts), self.vocabulary.label_id(decoding.label), np.int32),
            allowed=allowed,
            widths=np.full(len(texts), decoding.width, np.int32),
            wanted=decoding.width if decoding.rerank else decoding.num_fills,
            alternatives=min(decoding.width, MOST_ALTERNATIVES),
            whole_text=whole_text,
            sampler=sampler,
        )
        function = self._search_function(sampler is not None, self._features(texts, decoding, whole_text))
        given = [part for part in options if part is not None]
        marker = markers.marker_pattern(decoding.blank)
        arrays = function(_strings(texts), marker, *given, is_long=max(map(len, texts)) > _LONG_TEXT)
        return list(work.giving_way(read_results(texts, arrays, whole_text or not (self.reads_ahead or sampler))))

    def sample(
        self,
        prompts: Sequence[str],
        lengths: Sequence[int],
        least: Sequence[int],
        stops: np.ndarray,
        ends_word: bool,
        options: SearchOptions,
    ) -> list[list[tuple[str, bool]]]:
        """The texts that go on from each prompt, each with whether it has stopped. `FillGraph.write` has the arguments.

        >>> cold = Sampler(0.01, 0, 1.0, 0, [0])
        >>> options = SearchOptions([runtime.vocabulary.end], runtime.classes.fill, [1], 1, 0, False, cold)
        >>> runtime.sample(["The plot"], [1], [0], runtime.classes.end, False, options)
        [[('The plot was', False)]]
        """
        self.cost.charge_samples(max(prompts, key=len), sum(options.widths), max(lengths))
        is_long = max(lengths) > _LONG_TEXT
        written = self._sample(_strings(prompts), lengths, least, stops, ends_word, *options, is_long=is_long)
        for prompt, problem in zip(prompts, written.problem, strict=True):
            if problem:
                raise refusal(prompt, to_text(problem))
        rows = zip(written.texts, written.have_stopped.tolist(), strict=True)
        return [list(zip(map(to_text, texts), have_stopped, strict=True)) for texts, have_stopped in rows]

    # Scoring.

    def scores(self, clozes: Iterable[Cloze], whole_text: bool = False) -> np.ndarray:
        """[clozes]: the log-probability of each one's hidden tokens, or else the score of its `whole_text`.

        >>> np.exp(runtime.scores([cloze])).round(1)
        array([1.])
        """
        return self._in_chunks(self._text_scores if whole_text else self._scores, clozes)

    def discriminator_scores(self, clozes: Iterable[Cloze]) -> np.ndarray:
        """[clozes]: the sum of the discriminator's logits that the hidden tokens are real.

        >>> runtime.discriminator_scores([cloze, cloze]).shape
        (2,)
        """
        return self._in_chunks(self._discriminator_scores, clozes)

    def best_of(self, sampling: Sampling) -> int:
        """Among how many draws the discriminator chooses each text.

        >>> runtime.best_of(Sampling()), runtime.best_of(Sampling(best_of=8))
        (1, 8)
        """
        if sampling.best_of is None:
            model = self._model
            # A discriminator that a good generator fools would only make its texts less varied.
            is_fooled = model.settings.is_pretrained and is_near_chance(model.card)
            is_useful = model.has_published_discriminator and not is_fooled
            return USUAL_BEST_OF if is_useful and sampling.temperature is None else 1
        if sampling.best_of > 1 and not self._model.has_discriminator:
            raise UserError(
                f"--best_of needs a discriminator, and {self._model.name} has none. Train with "
                f"--discriminator={HUB_PREFIX}{BETTER_DISCRIMINATOR}, and export with --with_discriminator."
            )
        return sampling.best_of

    def realness(self, texts: Sequence[str], label: int) -> np.ndarray:
        """[texts]: the discriminator's logit that each whole text is real, and was not written by the generator.

        >>> runtime.realness(["The plot was good.", "Plot the."], label=0).shape
        (2,)
        """
        return self.discriminator_scores(Cloze([[], []], [ids], label) for ids in self.ids(texts))

    def distributions(self, clozes: Sequence[Cloze]) -> Iterator[tuple[list[int], np.ndarray]]:
        """The log-probability of every token in each blank. A blank hides one token, whatever its word's pieces.

        Yields:
            The numbers of some clozes of like length, and [their blanks, V].

        >>> [(numbers, runtime.vocabulary.tokens[table.argmax()]) for numbers, table in runtime.distributions([cloze])]
        [([0], 'was')]
        """
        clozes = [each._replace(hidden=[ids[:1] for ids in each.hidden]).within(self.window + 1) for each in clozes]
        by_length = sorted(range(len(clozes)), key=lambda number: clozes[number].size)
        most_blanks = LOGITS_AT_ONCE // self.generator.vocab_size
        for numbers in chunks(by_length, lambda number: len(clozes[number].hidden), most_blanks):
            yield numbers, self._distributions(self._charged([clozes[number] for number in numbers]))

    def piece_distributions(self, clozes: Iterable[Cloze]) -> Iterator[np.ndarray]:
        """For each cloze, [pieces]: a pretrained model's log-probability of each of its pieces in the first blank.

        >>> next(bert.piece_distributions([Cloze([[], []], [[bert.vocabulary.unknown] * 2], label=0)])).shape
        (24,)
        """
        for some in chunks((each.within(self.window + 1) for each in clozes), lambda _: 1, _PIECE_ROWS_AT_ONCE):
            yield from self._piece_distributions(self._charged(some))

    def word_scores(self, text: str, label: int) -> WordScores:
        """Scores each word of a text in which no marker counts, with it alone hidden.

        >>> runtime.word_scores("The zebra was good.", label=0).is_listed.tolist()
        [True, False, True, True, True]
        """
        if len(to_bytes(text)) > markers.MAX_TEXT_BYTES:
            raise refusal(text, blanks.TOO_LONG)
        (encoded,) = self.encode([text])
        size = len(encoded.ids)
        if size > markers.MAX_TEXT_TOKENS:
            raise refusal(text, blanks.TOO_LONG)
        _charge_reading(size * min(size, self.window), size)
        return self._word_scores(_strings([text]), [label])

    def continuation_scores(
        self, prompts: Sequence[Ids], continuations: Sequence[Sequence[Ids]], labels: Sequence[int], asked: Ids = ()
    ) -> list[list[np.ndarray]]:
        """For each of the K continuations of each prompt, [its tokens, 1 + asked], read as the model would write them.

        A row has the log-probability of the token that stands there, and then those of the `asked` tokens in its place.
        Unlike a cloze, such a text does not show the model where it ends.

        >>> prompt, continuation = runtime.ids(["The plot", "was good"])
        >>> runtime.continuation_scores([prompt], [[continuation]], labels=[0])[0][0].shape
        (2, 1)
        """
        found: list[list[np.ndarray]] = []
        longest = max(sum(map(len, its)) for its in continuations)
        step = max(2 * LOGITS_AT_ONCE // (self.generator.vocab_size * max(longest, 1)), 1)
        for first in range(0, len(prompts), step):
            rows = slice(first, first + step)
            laid_out = (prompts[rows], continuations[rows], labels[rows])
            batch, tokens, where = pack_continuations(*laid_out, self.window // 2, self.vocabulary.end)
            _charge_reading(batch.targets.size, int(where.sum()))
            log_probs = self._token_scores(batch, tokens, where, np.array(asked, np.int32))
            parts = iter(np.split(log_probs, np.cumsum(where.sum(axis=2))))
            found += [[next(parts) for _ in its] for its in continuations[rows]]
        return found

    # Letters.

    def matches(self, words: Sequence[str], patterns: Sequence[str]) -> np.ndarray:
        """bool [patterns, words]: which words fit, just as they would in the search.

        >>> runtime.matches(["Good", "great", "dull"], ["g*", "???l|good"]).tolist()
        [[True, True, False], [True, False, True]]
        """
        work.charge(len(words) * len(patterns), f"match {work.counted(len(words), 'word')} against each pattern")
        if not (words and patterns):
            return np.zeros((len(patterns), len(words)), bool)
        return self._matcher(words, 1)(_strings(patterns)).begins.numpy()[1:]

    def piece_reader(self, pieces: Sequence[str], most_pieces: int) -> Callable[[bytes, int], Transitions]:
        """A function from a pattern and a state of its automaton to the `pieces` that can be read next.

        >>> runtime.piece_reader(["g", "go", "od"], most_pieces=2)(b"g*d", 1).tokens.tolist()
        [0, 1]
        """
        return self._function(self._matcher(pieces, most_pieces).transitions, [TEXT, tf.TensorSpec([], tf.int64)])

    def _matcher(self, spellings: Sequence[str], word_tokens: int) -> PatternMatcher:
        anywhere = np.ones(len(spellings), bool)
        folding = self._graph.matcher.folding
        return PatternMatcher(folding, spellings, anywhere, anywhere, word_tokens, markers.MAX_CHOICE_CHARACTERS)

    def _features(self, texts: list[str], decoding: Decoding, whole_text: bool) -> GraphFeatures:
        if decoding.blank is not None:
            return GraphFeatures(ranges=whole_text, patterns=False)
        joined = "\n".join(texts)
        has_word_of_pieces = blanks.spells_words(self.tokenizer) and markers.may_have_word(joined)
        has_range = whole_text or has_word_of_pieces or markers.may_have_range(joined)
        return GraphFeatures(ranges=has_range, patterns=markers.most_patterns(joined) > 0)

    def _search_function(self, is_sampled: bool, needed: GraphFeatures) -> GraphFunction:
        """A function that can do more than is needed serves too, if it exists already."""
        if (is_sampled, needed) in self._searches:
            return self._searches[is_sampled, needed]
        for (samples, features), function in self._searches.copy().items():
            if samples == is_sampled and all(has >= needs for has, needs in zip(features, needed, strict=True)):
                return function

        def fill(texts: tf.Tensor, marker: tf.Tensor, *options: tf.Tensor) -> FillArrays:
            return self._graph.fill(texts, marker, SearchOptions(*options), needed)

        specs = [TEXTS, TEXT, *(_SAMPLING_OPTIONS if is_sampled else _SEARCH_OPTIONS)]
        return self._searches.setdefault((is_sampled, needed), self._function(fill, specs))

    def _sample_graph(
        self,
        prompts: tf.Tensor,
        lengths: tf.Tensor,
        least: tf.Tensor,
        stops: tf.Tensor,
        ends_word: tf.Tensor,
        *options: tf.Tensor,
    ) -> WrittenArrays:
        return self._graph.write(prompts, lengths, SearchOptions(*options), least, stops, ends_word)

    def _in_chunks(self, function: GraphFunction, clozes: Iterable[Cloze]) -> np.ndarray:
        found = [np.zeros(0)]
        trimmed = (cloze.within(self.window + 1) for cloze in clozes)
        for some in chunks(trimmed, lambda cloze: cloze.size + 1, _SLOTS_AT_ONCE, padded=True):
            scores = function(self._charged(some)).astype(float)
            if rows := [row for row, cloze in enumerate(some) if cloze.unlisted]:
                packed = self._charged([some[row] for row in rows], each_token_alone=True)
                words = _strings(word for row in rows for word in some[row].unlisted)
                owners = np.repeat(np.arange(len(rows), dtype=np.int32), [len(some[row].unlisted) for row in rows])
                scores[rows] += self._unlisted_shares(packed, words, owners)
            found.append(scores)
        return np.concatenate(found)

    def _distributions(self, clozes: Clozes) -> np.ndarray:
        """[blanks, V], in reading order. A long cloze takes several windows, and so several calls."""
        row, slot = np.nonzero(clozes.is_hidden)
        found = np.zeros([len(row), self.generator.vocab_size], np.float32)
        done = np.zeros(len(clozes.labels), np.int32)
        rows_at_once = max(TOKENS_AT_ONCE // min(clozes.tokens.shape[1], self.window), 1)
        while np.any(is_waiting := slot >= done[row]):
            rows = np.unique(row[is_waiting])[:rows_at_once]
            log_probs, done[rows] = self._next_distributions(Clozes(*(part[rows] for part in clozes)), done[rows])
            found[is_waiting & (slot < done[row])] = log_probs
        return found

    def _charged(self, clozes: Sequence[Cloze], each_token_alone: bool = False) -> Clozes:
        """The clozes as arrays, once their reading is paid for."""
        packed = pack_clozes(clozes)
        lengths = np.sum(packed.tokens != EMPTY, axis=1)
        hidden = np.sum(packed.is_hidden, axis=1)
        windows = np.where(lengths <= self.window, 1, np.minimum(hidden, 4 * lengths // self.window))
        passes = hidden if each_token_alone else windows
        _charge_reading(int(np.sum(passes * np.minimum(lengths, self.window))), int(hidden.sum()))
        return packed

    @functools.cached_property
    def _unlisted(self) -> UnlistedWords:
        return unlisted_words(self._graph.reader)

    @functools.cached_property
    def _unlisted_shares(self) -> GraphFunction:
        return self._function(self._unlisted, [CLOZES_SPEC, TEXTS, IDS])

    @functools.cached_property
    def _word_scores(self) -> GraphFunction:
        return self._function(
            functools.partial(score_words, self._graph.reader, self.tokenizer, self._unlisted), [TEXTS, IDS]
        )

    @functools.cached_property
    def _discriminator_scores(self) -> GraphFunction:
        discriminator = self._model.load_family(with_discriminator=True).discriminator
        return self._function(functools.partial(self._graph.reader.discriminator_scores, discriminator), [CLOZES_SPEC])


def spelling_scorer(examples: Iterable[str]) -> Callable[[Sequence[str]], list[float]]:
    """A function from words to their log-probabilities, under a model of the letters of the `examples`.

    >>> likely, unlikely = spelling_scorer(["plot", "slot", "spot"])(["splot", "xqzvk"])
    >>> likely > unlikely
    True
    """
    letters = LetterModel(examples)
    return lambda words: letters(_strings(words)).numpy().tolist()


def refusal(text: str, problem: str) -> UserError:
    """The error for one text among several.

    >>> str(refusal("<m:0>", "That is not a blank."))
    "In '<m:0>': That is not a blank."
    """
    return UserError(f"In {text[:60]!r}: {problem}")


def usual_eager_calls(model: Model) -> int:
    """A masked model's large graph is slow to trace, and a call of it takes few steps.

    >>> usual_eager_calls(infiller.model)
    0
    """
    return _EAGER_CALLS_IF_MASKED if isinstance(model.settings, MaskedLmSettings) else 0


def _strings(texts: Iterable[str]) -> tf.Tensor:
    return tf.constant(list(map(to_bytes, texts)), tf.string)


def _charge_reading(tokens: int, guesses: int) -> None:
    work.charge(tokens + guesses * work.GUESS, f"weigh {work.counted(guesses, 'word')}")
