"""The classifier that rows are tried on: TF-IDF and logistic regression."""

import random

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.corpora import Labelled

_TEST_ROWS = 1_500


def split(rows: Labelled) -> tuple[Labelled, Labelled]:
    """The training rows and the test rows."""
    rows = rows.copy()
    random.Random(0).shuffle(rows)
    return rows[_TEST_ROWS:], rows[:_TEST_ROWS]


def accuracy(train: Labelled, test: Labelled, regularisation: float = 10) -> float:
    steps = make_pipeline(TfidfVectorizer(dtype=np.float32), LogisticRegression(C=regularisation, max_iter=200))
    return steps.fit(*zip(*train, strict=True)).score(*zip(*test, strict=True))
