"""`python -m d2lmini`."""

from d2lmini.cli.main import main

raise SystemExit(main())
