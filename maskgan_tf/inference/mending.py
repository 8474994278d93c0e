"""What a training text goes through before it is learnt."""

from collections.abc import Iterable, Iterator

from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.sources import Mend
from maskgan_tf.data.tables import Record
from maskgan_tf.inference.correction import noisy


def mend_for(config: DataConfig) -> Mend:
    """Errors are corrected first, since a misread name is harder to find.

    >>> list(mend_for(DataConfig())([Record("As it was.")]))[0].text
    'As it was.'
    """

    def mend(records: Iterable[Record]) -> Iterator[Record]:
        if config.noisy:
            records = noisy.mended(records)
        if config.anonymize:
            from maskgan_tf.inference.anonymizing.anonymizer import anonymized  # Its libraries are slow to load.

            records = anonymized(records, config.name_model)
        return iter(records)

    return mend
