"""`python -m msrl_core` is the `msrl` command."""

from msrl_core.cli import main

if __name__ == "__main__":
    main()
