"""Graph code: what a SavedModel holds. A new feature goes around it, in Python, and calls it through `runtime.py`."""

from maskgan_tf.progress import import_tensorflow

import_tensorflow()  # Quietly. A worker that unpickles an `Infiller` gets here first.
