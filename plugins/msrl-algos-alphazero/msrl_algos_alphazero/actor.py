"""Self-play: every player of every game moves by a search with the same network."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_alphazero.algorithm import AlphaZeroConfig
from msrl_algos_alphazero.games import Games
from msrl_algos_alphazero.replay import Replay
from msrl_algos_alphazero.rules import check_rules, read_symmetries
from msrl_core import InputError
from msrl_core.agent import Actor
from msrl_core.environment import GAME_OVER
from msrl_core.progress import Episode
from msrl_core.seeding import derive_seed


class SelfPlayActor(Actor):
    """Plays `env.number` games at once. It takes only the rules from the environment, and never steps that.

    A step is a searched move, and an episode a game. Its return is the first player's.

    Attributes:
        replay: What the learner draws its batches from.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        config: AlphaZeroConfig = params["config"]
        env, model = params["collect_environment"], params["policy_and_network"]
        self._config, self._progress = config, params["progress"]
        if not hasattr(env, "new_game"):
            raise InputError("alphazero plays its games in the training process. Leave deploy and env.num_proc out.")
        game, space, count = env.new_game(), env.observation_space, env.number
        symmetries = read_symmetries(game)
        check_rules(game, symmetries)
        self._search = model.make_search(game, count, config.simulations)
        seed = derive_seed(params["seed"], "replay")
        self.replay = Replay(space, symmetries, model.players, count, config.buffer_size, config.batch_size, seed)
        self._generator = np.random.default_rng(params["seed"])
        self._games = Games(self._search.positions, game, count, config.max_moves)
        self._games.open_at_random(self._games.every, config.random_opening, self._generator)
        self._searched, self._observations = np.zeros(count, np.int64), space.zeros(count)
        self._observers = model.prepare.observers((self._observations,))

    def act(self, phase: int, params: Any = None) -> None:
        """Search and make one move in every game, and begin new games in place of those that end."""
        search, games, positions = self._search, self._games, self._search.positions
        every, count = games.every, len(games.every)
        positions.observe(every, self._observations)
        for call in self._observers:
            call()
        search.noise[...] = self._generator.gumbel(size=search.noise.shape)
        found = search.search_roots(count)
        roots = self._observations, positions.masks[:count], positions.movers[:count]
        self.replay.add(*roots, found, self._config.td_lambda)
        games.move(every, found.actions)
        self.replay.reward(positions.rewards[:count])
        self._searched += 1
        self._progress.steps += count
        if len(over := every[games.are_over(every)]):
            lengths, steps = self._searched[over], self._progress.steps
            self.replay.finish(over, lengths, positions.movers[over] != GAME_OVER)
            results = zip(games.scores[over, 0].tolist(), lengths.tolist(), strict=True)
            self._progress.finish(*(Episode(steps, score, length, {}) for score, length in results))
            self._searched[over] = 0
            games.open_at_random(over, self._config.random_opening, self._generator)

    def state_parts(self) -> Mapping[str, Any]:
        return {"replay": self.replay, "games": self._games, "searched": self._searched, "generator": self._generator}
