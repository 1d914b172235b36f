"""`python cli.py` in a checkout is the `autotune` command."""

from autotune.__main__ import main

if __name__ == "__main__":
    main()
