"""Run the command line from a checkout: `python cli.py ...` is equivalent to `recduck ...`."""

import sys

if __name__ == "__main__":
    del sys.path[0]  # import the installed package, because only an install maps sql/ to recduck.sql
    from recduck.commands.entry import main

    main()
