"""The errors that msrl raises on purpose, and the wording they share."""

import contextlib
import difflib
import traceback
from collections.abc import Iterable, Iterator

__all__ = ["StopWithoutSaving", "explain_failures", "suggest"]


class MsrlError(Exception):
    """A failure whose message says all that a user needs; the CLI prints it without a traceback."""


class InputError(MsrlError, ValueError):
    """Something the user gave is wrong. The message names the cause and the fix; the CLI exits with 2."""


class TrainingError(MsrlError, RuntimeError):
    """Training cannot continue, for example because a loss is no longer finite; the CLI exits with 1."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the names nearest to `wrong`, or all of `valid` if none is near."""
    names = {name.lower(): name for name in valid}
    misplaced = [name for name in names if name.endswith(f".{wrong.lower()}")]
    near = misplaced or difflib.get_close_matches(wrong.lower(), names, n=3, cutoff=0.66)
    if near:
        return f"Did you mean {' or '.join(repr(names[name]) for name in near)}?"
    return f"Choose from: {', '.join(sorted(names.values()))}." if names else "There are none to choose from."


@contextlib.contextmanager
def explain_failures() -> Iterator[None]:
    """Raise `TrainingError` if the block runs out of memory or calls `sys.exit`, which would pass for success."""
    try:
        yield
    except SystemExit as exit:
        place, code = traceback.extract_tb(exit.__traceback__)[-1], "" if exit.code is None else repr(exit.code)
        raise TrainingError(
            f"sys.exit({code}) was called in `{place.name}`, at line {place.lineno} of {place.filename}."
        ) from exit
    except MemoryError as error:
        raise TrainingError(
            f"Memory ran out. {str(error) or 'An allocation failed'}. "
            "Make the buffer, the batch or env.number smaller, or raise the limit of `ulimit` or of the container."
        ) from error


class StopWithoutSaving(KeyboardInterrupt):
    """Raised on a second Ctrl-C or SIGTERM, to stop training at once without saving."""
