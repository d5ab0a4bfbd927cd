import sys

from unsquare.cli import main

sys.exit(main())
