"""`python -m maskgan_tf` is `maskgan`."""

import sys

from maskgan_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
