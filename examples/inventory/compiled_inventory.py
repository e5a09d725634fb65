"""The shop of inventory.py with its FillRate wrapper, as plain functions that msrl compiles."""

from typing import Any

import attrs
import numpy as np

from msrl_core import setting
from msrl_core.environment import DictSpace, Space
from msrl_envs_compiled import CompiledConfig, CompiledEnvironment, Dynamics

PRICE, COST, HOLDING = 5.0, 3.0, 0.2
WEEK = (0.7, 0.7, 0.8, 0.9, 1.2, 1.6, 1.1)


def reset(shop: Any, settings: Any, rng: np.random.Generator) -> dict[str, Any]:
    shop.stock, shop.on_order[:] = settings.capacity // 3, 0
    shop.weekday = rng.integers(7)
    shop.days = shop.wanted = shop.sold = 0
    return observe(shop)


def step(shop: Any, action: int, settings: Any, rng: np.random.Generator) -> tuple[dict[str, Any], float, bool]:
    shop.stock += shop.on_order[0]
    for day in range(settings.lead_time - 1):
        shop.on_order[day] = shop.on_order[day + 1]
    shop.on_order[-1] = action
    wanted = rng.poisson(settings.demand * WEEK[shop.weekday])
    sold = min(wanted, shop.stock)
    shop.stock -= sold
    shop.weekday = (shop.weekday + 1) % 7
    shop.days += 1
    if shop.days > settings.warm_up:
        shop.wanted += wanted
        shop.sold += sold
    shop.fill_rate = shop.sold / shop.wanted if shop.wanted else 1.0
    return observe(shop), PRICE * sold - COST * action - HOLDING * shop.stock, False


def action_mask(shop: Any, settings: Any) -> Any:
    return np.arange(settings.largest_order + 1) <= settings.capacity - shop.stock - shop.on_order.sum()


def observe(shop: Any) -> dict[str, Any]:
    return {"stock": shop.stock, "on_order": shop.on_order, "weekday": shop.weekday}


@attrs.frozen(kw_only=True)
class InventoryConfig(CompiledConfig):
    demand: float = setting(4.0, "The mean of the daily demand, which is Poisson.", at_least=0)
    lead_time: int = setting(2, "The days from an order to its arrival.", at_least=1)
    capacity: int = setting(30, "The most units that may be in stock and on order together.", at_least=1)
    largest_order: int = setting(12, "The most units in one order.", at_least=1)
    warm_up: int = setting(7, "The first days of an episode, which the fill rate leaves out.", at_least=0)


class Inventory(CompiledEnvironment):
    """The action is the number of units to order, and the reward is the day's profit. Unmet demand is lost."""

    Config = InventoryConfig
    dynamics = Dynamics(reset, step, action_mask)
    episode_limit = 91
    log_info = ("fill_rate",)

    def prepare(self, settings: InventoryConfig) -> None:
        counts = dict.fromkeys(("stock", "weekday", "days", "wanted", "sold"), int)
        self.variables = {**counts, "on_order": (int, (settings.lead_time,)), "fill_rate": float}
        self.action_space = Space((), np.int32, 0, settings.largest_order + 1)
        self.observation_space = DictSpace(
            {
                "stock": Space(1, np.float32, 0, settings.capacity),
                "on_order": Space(settings.lead_time, np.float32, 0, settings.largest_order),
                "weekday": Space((), np.int32, 0, 7),
            }
        )
