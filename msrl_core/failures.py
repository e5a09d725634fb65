"""Turns the two failures that would end a program in silence, or with no advice, into errors."""

import contextlib
import traceback
from collections.abc import Iterator

from msrl_core.errors import TrainingError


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
