"""Plays the games with CUDA, one thread for each."""

import warnings

from numba import cuda

from msrl_core import InputError
from msrl_envs_tag.rules import Games, Rules, compile_step

_BLOCK = 128
_INPUTS = ("x", "y", "clock", "action")
_OUTPUTS = ("x", "y", "clock", "reward", "terminated", "truncated", "done", "state")

_step = compile_step(cuda.jit(device=True))


def _play(games: Games, rules: Rules, restart: bool) -> None:
    game = cuda.grid(1)
    if game < games.clock.shape[0]:
        _step(games, rules, game, game + 1, restart)


class CudaDevice:
    """Mirrors the games on the GPU. The host's arrays stay the truth, so saving and restoring need nothing more."""

    def __init__(self, games: Games, rules: Rules) -> None:
        if not cuda.is_available():
            raise InputError(
                "device is cuda, but Numba finds no CUDA GPU. Install NVIDIA's driver and "
                '`pip install numba-cuda "numpy<2"`, or use device = "cpu".'
            )
        self._games, self._rules = games, rules._replace(roster=cuda.device_array(len(rules.roster)))
        self._mirror = Games(*map(cuda.to_device, games))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # The count of games is the user's choice.
            self._launch = cuda.jit(_play)[-(-len(games.clock) // _BLOCK), _BLOCK]

    def play(self, restart: bool) -> None:
        """Step every game, or with `restart` reset every game."""
        games, mirror = self._games, self._mirror
        for name in _INPUTS:
            getattr(mirror, name).copy_to_device(getattr(games, name))
        self._launch(mirror, self._rules, restart)
        self._fetch(*_OUTPUTS)
        if games.done.any():
            self._fetch("final_state", "ending")

    def close(self) -> None:
        """Numba frees the mirror when it is no longer referred to."""

    def _fetch(self, *names: str) -> None:
        for name in names:
            getattr(self._mirror, name).copy_to_host(getattr(self._games, name))
