"""Mends a training text that has errors, with no model, so that a model does not learn those errors as words."""

import collections
import itertools
import logging
from collections.abc import Iterable, Iterator

from maskgan_tf.data.tables import Record
from maskgan_tf.documents.passage import Verbatim
from maskgan_tf.inference.correction.corrector import Corrector, with_notices_logged
from maskgan_tf.inference.correction.knowledge import Knowledge
from maskgan_tf.inference.options import Correcting
from maskgan_tf.inference.work import counted
from maskgan_tf.text import prose

log = logging.getLogger(__name__)

_SURE = 0.5
_MISREADINGS_SHOWN = 5


def mended(records: Iterable[Record]) -> Iterator[Record]:
    """The corrector learns the misreadings in rounds of its own. Passing the result through it again gains nothing."""
    log.info("Mending the text before it is learnt. That takes one or two minutes for 100,000 words.")
    misreadings: collections.Counter[tuple[str, str]] = collections.Counter()
    records, copies = itertools.tee(records)
    corrections = Corrector()((Verbatim(each.text) for each in copies), Correcting(threshold=_SURE), Knowledge.of())
    for record, correction in zip(records, with_notices_logged(corrections), strict=True):
        misreadings.update((change.was, change.now) for change in correction.changes if change.now)
        yield record._replace(text=prose.unbroken(correction.text))
    commonest = ", ".join(f"{was!r} for {now!r}" for (was, now), _ in misreadings.most_common(_MISREADINGS_SHOWN))
    log.info("Mended %s.%s", counted(misreadings.total(), "word"), commonest and f" The commonest were {commonest}.")
