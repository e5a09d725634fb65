"""A building with solar panels, a battery and a heat pump. A step is an hour, and an episode a week."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

HOURS, FORECAST = 168, 12
BATTERY_WH, BATTERY_W, EFFICIENCY, WEAR_EUR_MWH = 200_000.0, 60_000.0, 0.95, 10.0
PUMP_W, CAPACITY_WH_K, LOSS_W_K, GAINS_W = 40_000.0, 60_000.0, 3000.0, 8000.0
GRID_FEE_EUR_MWH, FEED_IN_SHARE, COMFORT_C = 40.0, 0.5, 20.0
IDLE, CHARGE, DISCHARGE = range(3)
Parts = dict[str, Any]


@functools.cache
def read_years(years: tuple[int, ...]) -> dict[str, Any]:
    table: Any = np.genfromtxt(Path(__file__).with_name("building.csv"), delimiter=",", names=True, dtype=np.float32)
    return {name: table[name][np.isin(table["year"], years)] for name in table.dtype.names}


def pump_efficiency(outdoor_c: float) -> float:
    return min(max(3 + 0.08 * outdoor_c, 1.5), 5)


def amount(low: float, high: float, size: int = 1) -> spaces.Box:
    return spaces.Box(low, high, (size,), np.float32)


class Building(gym.Env[Parts, Parts]):
    """The reward is minus the bill, and minus `comfort_eur` for each kelvin-hour below 20 °C."""

    observation_space = spaces.Dict(
        indoor_c=amount(-30, 60),
        outdoor_c=amount(-40, 50),
        battery_wh=amount(0, BATTERY_WH),
        price_eur_mwh=amount(-500, 5000, FORECAST),
        pv_w=amount(0, 100_000),
        load_w=amount(0, 100_000),
        hour=spaces.Discrete(24),
    )
    action_space = spaces.Dict(mode=spaces.Discrete(3), battery_w=amount(0, BATTERY_W), setpoint_c=amount(16, 26))

    def __init__(self, years: Sequence[int] = (2021, 2022), comfort_eur: float = 10.0) -> None:
        self.data, self.comfort_eur = read_years(tuple(years)), comfort_eur

    def reset(self, *, seed: int | None = None, options: Parts | None = None) -> tuple[Parts, Parts]:
        super().reset(seed=seed)
        self.start = self.now = int(self.np_random.integers(len(self.data["hour"]) - 200))
        self.indoor_c, self.battery_wh, self.bill_eur = 21.0, 0.2 * BATTERY_WH, 0.0
        return self.observe(), {}

    def step(self, action: Parts) -> tuple[Parts, float, bool, bool, Parts]:
        price, outdoor_c, pv_w, load_w = (
            self.data[name].item(self.now) for name in ("price_eur_mwh", "outdoor_c", "pv_w", "load_w")
        )
        battery_w = self.run_battery(action["mode"], action["battery_w"].item())
        grid_w = load_w - pv_w + battery_w + self.run_pump(action["setpoint_c"].item(), outdoor_c)
        tariff = price + GRID_FEE_EUR_MWH if grid_w > 0 else FEED_IN_SHARE * price
        eur = (grid_w * tariff + abs(battery_w) * WEAR_EUR_MWH) / 1e6
        cold = max(COMFORT_C - self.indoor_c, 0.0)
        self.now, self.bill_eur = self.now + 1, self.bill_eur + eur
        info = {"bill_eur": self.bill_eur, "cold": cold}
        return self.observe(), -eur - self.comfort_eur * cold, False, self.now - self.start == HOURS, info

    def run_battery(self, mode: int, watts: float) -> float:
        """Return the power that the battery draws, which is negative while it supplies."""
        if mode == CHARGE:
            drawn = min(watts, (BATTERY_WH - self.battery_wh) / EFFICIENCY)
            self.battery_wh = min(self.battery_wh + drawn * EFFICIENCY, BATTERY_WH)
            return drawn
        supplied = min(watts, self.battery_wh * EFFICIENCY) if mode == DISCHARGE else 0.0
        self.battery_wh = max(self.battery_wh - supplied / EFFICIENCY, 0.0)
        return -supplied

    def run_pump(self, setpoint_c: float, outdoor_c: float) -> float:
        """Heat towards the setpoint, and return the power that this draws."""
        lost_w, efficiency = LOSS_W_K * (self.indoor_c - outdoor_c) - GAINS_W, pump_efficiency(outdoor_c)
        drawn = min(max((CAPACITY_WH_K * (setpoint_c - self.indoor_c) + lost_w) / efficiency, 0.0), PUMP_W)
        self.indoor_c += (drawn * efficiency - lost_w) / CAPACITY_WH_K
        return drawn

    def observe(self) -> Parts:
        data, now = self.data, self.now
        return {
            "indoor_c": np.array([self.indoor_c], np.float32),
            "battery_wh": np.array([self.battery_wh], np.float32),
            "price_eur_mwh": data["price_eur_mwh"][now : now + FORECAST].copy(),
            "hour": int(data["hour"][now]),
        } | {name: data[name][now : now + 1].copy() for name in ("outdoor_c", "pv_w", "load_w")}


def rule(seen: Parts) -> Parts:
    """Charge and preheat when the price is among the forecast's lowest, and cover the load when among its highest."""
    prices = seen["price_eur_mwh"]
    low, high = np.quantile(prices, [0.25, 0.75])
    if prices[0] <= low and prices.max() > prices[0] + 80:
        return {"mode": CHARGE, "battery_w": [BATTERY_W], "setpoint_c": [21.5]}
    mode = DISCHARGE if prices[0] >= high and prices[0] > prices.min() + 60 else IDLE
    return {
        "mode": mode,
        "battery_w": (seen["load_w"] - seen["pv_w"] + 10_000).clip(0, BATTERY_W),
        "setpoint_c": [20.2],
    }
