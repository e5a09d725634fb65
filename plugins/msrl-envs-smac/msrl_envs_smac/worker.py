"""Serves one real SMAC environment over standard input and output, a line of JSON for each request and reply.

It runs as a script under the user's interpreter, which has SMAC and not msrl, so it imports nothing of ours and keeps
to the syntax of Python 3.7.
"""

# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import importlib.util
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any


class RefusalError(Exception):
    """A failure that the user can mend. Its arguments are the kind of failure and the details."""


class Game:
    """The requests. A reply that shows the battle has `view`."""

    env: Any = None

    def build(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # Look before importing: the AutoML tool that is also called smac is slow to import, and may fail to.
        spec = importlib.util.find_spec("smac")
        if spec is None:
            raise RefusalError("missing", "")
        if not any(Path(folder, "env").is_dir() for folder in spec.submodule_search_locations or []):
            raise RefusalError("unrelated", "")
        try:
            from smac.env import StarCraft2Env
            from smac.env.starcraft2.maps import smac_maps
        except (ImportError, TypeError) as error:  # A protobuf that is too new raises TypeError.
            raise RefusalError("broken", repr(error)) from None
        maps = list(smac_maps.get_smac_map_registry())
        if arguments["map_name"] not in maps:
            raise RefusalError("map", maps)
        try:
            self.env = StarCraft2Env(**arguments)
        except TypeError as error:
            raise RefusalError("arguments", str(error)) from None
        return {"sizes": self.env.get_env_info()}

    def reset(self) -> dict[str, Any]:
        restarts = self.env.force_restarts
        try:
            self.env.reset()
        except Exception as error:
            if self.env.force_restarts == restarts:
                if isinstance(error, (ValueError, KeyError, OSError)) or type(error).__name__ == "SC2LaunchError":
                    raise RefusalError("launch", repr(error)) from None
                raise
        # After a crash SMAC relaunches the game, but goes on with the units of the old one.
        return {"view": self._view()} if self.env.force_restarts == restarts else {"crashed": True}

    def step(self, actions: list[int]) -> dict[str, Any]:
        reward, done, info = self.env.step(actions)
        if done and not info:
            return {"crashed": True}
        return {"view": self._view(), "reward": reward, "done": done, "info": info}

    def _view(self) -> list[Any]:
        return [self.env.get_obs(), self.env.get_avail_actions(), self.env.get_state()]


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # SMAC and the game both print.
    sys.path = [folder for folder in sys.path if Path(folder) != Path(__file__).resolve().parent]
    game = Game()
    try:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            try:
                reply = getattr(game, name)(*arguments)
            except RefusalError as refusal:
                reply = {"refused": refusal.args}
            except Exception:
                traceback.print_exc()
                reply = {"crashed": True}
            print(json.dumps(reply, default=lambda value: value.tolist()), file=replies, flush=True)
    finally:
        if game.env is not None:
            game.env.close()


if __name__ == "__main__":
    main()
