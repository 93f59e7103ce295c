"""`python -m syllabi`."""

import sys

from syllabi.cli import main

sys.exit(main())
