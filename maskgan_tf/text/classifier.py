"""A simple classifier of texts: logistic regression on the TF-IDF of their words."""

import warnings
from collections.abc import Sequence
from typing import Any

from maskgan_tf.text import prose

_MOST_ITERATIONS = 200


def fitted_classifier(
    texts: Sequence[str],
    classes: Sequence[str] | Sequence[int],
    weights: Sequence[float] | None = None,
    most_words: int | None = None,
    **options: Any,
) -> Any:
    """A scikit-learn pipeline. It needs two classes or more, and the `options` are those of `LogisticRegression`.

    >>> fitted_classifier(["a good plot", "a dull plot"], ["pos", "neg"]).predict(["Good!"]).tolist()
    ['pos']
    """
    from sklearn.exceptions import ConvergenceWarning  # It takes a second to import.
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    words = TfidfVectorizer(analyzer=lambda text: prose.words(text) or [text], max_features=most_words)
    classifier = make_pipeline(words, LogisticRegression(max_iter=_MOST_ITERATIONS, **options))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return classifier.fit(texts, classes, logisticregression__sample_weight=weights)
