import sys

from .scripts.main import main

sys.exit(main())
