"""Tag's settings. The names and defaults of the game's own are MindSpore RL's."""

from typing import Literal

import attrs

from msrl_core import setting


@attrs.frozen(kw_only=True)
class TagConfig:
    predator_num: int = setting(10, "Predators. There is always one prey.", at_least=1, at_most=4096)
    max_timestep: int = setting(100, "Steps after which a game is truncated.", at_least=1, below=2**31)
    map_width: int = setting(100, "The largest x. The smallest is 0.", at_least=1, below=2**24)
    map_length: int = setting(100, "The largest y. The smallest is 0.", at_least=1, below=2**24)
    wall_hit_penalty: float = setting(0.1, "What an agent loses by walking into a wall.", at_least=0)
    catch_reward: float = setting(10.0, "What every predator gains by a catch.", at_least=0)
    caught_penalty: float = setting(5.0, "What the prey loses by a catch.", at_least=0)
    step_cost: float = setting(0.01, "What each predator loses, and the prey gains, in any other step.", at_least=0)
    partially_observation: bool = setting(False, "Show an agent only itself and its nearest opponent.")
    device: Literal["cpu", "cuda"] = setting("cpu", "Where the games are played. cuda needs the extra of that name.")
    threads: int = setting(1, "CPU threads that share the copies. No result depends on it.", at_least=1, at_most=256)
