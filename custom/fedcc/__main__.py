"""`python -m fedcc`, which a study and `torchrun` start."""

import sys

from fedcc.cli.main import main

sys.exit(main())
