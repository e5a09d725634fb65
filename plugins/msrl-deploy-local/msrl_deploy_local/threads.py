"""Splits the copies of a compiled environment among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from msrl_core.arrays import even_shares
from msrl_core.kernels import Call

__all__ = ["Threads"]


class Threads:
    """Gives each of `count` threads, the caller's among them, an equal range of `number` copies."""

    def __init__(self, number: int, count: int) -> None:
        count = min(count, number)
        self._shares = even_shares(number, count)
        self._pool = ThreadPoolExecutor(count)

    def bind(self, bind_share: Callable[[int, int], Call]) -> Call:
        """Return a call that runs `bind_share(first, stop)` for all ranges at once, and is true if any result is."""
        own, *others = (bind_share(share.start, share.stop) for share in self._shares)

        def run() -> bool:
            running = [self._pool.submit(call) for call in others]
            return any([own(), *(future.result() for future in running)])

        return run if others else own

    def close(self) -> None:
        """End the threads."""
        self._pool.shutdown()
