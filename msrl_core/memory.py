"""Refuses an allocation that cannot fit, before it is made."""

import psutil

from msrl_core.errors import InputError


def require_memory(size: int, what: str, fix: str) -> None:
    """Raise `InputError` if `size` bytes are more than this machine's memory."""
    total = psutil.virtual_memory().total
    if size > total:
        raise InputError(f"{what} needs {size / 2**30:,.1f} GiB, but this machine has {total / 2**30:,.1f} GiB. {fix}")
