"""The `msrl` command."""

import sys
from collections.abc import Sequence

from msrl_core.discovery import backend
from msrl_core.errors import InputError, MsrlError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. The exit status is 0 when done, 2 for bad input and 1 for anything else."""
    try:
        backend("cli")(sys.argv[1:] if arguments is None else list(arguments))
    except MsrlError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
