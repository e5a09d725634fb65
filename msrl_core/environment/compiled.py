"""A step that kernels can call, so that a loop over steps need not return to Python."""

from typing import Any

import numba
from numba.core.types.function_type import CompileResultWAP
from numba.experimental import function_type  # noqa: F401 (it teaches Numba to take a step as an argument)

from msrl_core.kernels import bind

GAME_OVER = -1
"""What a game's compiled step returns in place of the next player."""


class CompiledStep(CompileResultWAP):
    """A Numba kernel and its arguments, which an environment may return from a method `compiled_step()`.

    Another kernel is given `step` and `step.arguments`, and calls `step(*arguments)`. It sees an address and a
    signature, not the function, so it is compiled once for all steps that take the same types and stays cached.

    The arguments are arrays, numbers and plain tuples of them: a named tuple would tie the caller's cache to the
    package that defines it. The arrays are the environment's own, so a caller that must leave it as it is passes
    copies. The kernel must not raise.

    - A batch's kernel does all that `advance` does, so a batch that fills `info` offers none.
    - A game's kernel takes `(position, action, reward, mask, ...)`. It plays the legal move `action[0]` on
      `position`, a flat array of all that a move changes. It writes each player's `reward` and the next `mask`
      without reading them, and returns the player to move, or `GAME_OVER`.
    """

    def __init__(self, kernel: Any, *arguments: Any) -> None:
        bind(kernel, *arguments)
        super().__init__(kernel.overloads[tuple(map(numba.typeof, arguments))])
        self.arguments = arguments

    @staticmethod
    def of(
        env: Any, offer: str = "compiled_step", covers: tuple[str, ...] = ("step", "advance")
    ) -> "CompiledStep | None":
        """Return what the method `offer` of `env` gives, or None if a subclass overrides a method that it `covers`."""
        for cls in type(env).__mro__:
            if offer in vars(cls):
                return getattr(env, offer)()
            if vars(cls).keys() & covers:
                break
        return None
