"""Writes building.csv: three years of made-up hourly prices, weather and load. Prices rise by 15% in the last."""

import csv
from pathlib import Path

import numpy as np
import numpy.typing as npt

Series = npt.NDArray[np.float64]
rng = np.random.default_rng(0)
times = np.arange("2021-01-01T00", "2024-01-01T00", dtype="datetime64[h]")
year = times.astype("datetime64[Y]").astype(int) + 1970
day = (times.astype("datetime64[D]") - times.astype("datetime64[Y]")).astype(int) + 1
hour = times.astype(int) % 24


def drift(persistence: float, deviation: float) -> Series:
    shocks = rng.normal(0, deviation, len(times))
    shocks[0] = 0
    for now in range(1, len(shocks)):
        shocks[now] += persistence * shocks[now - 1]
    return shocks


def wave(phase: Series) -> Series:
    return np.cos(2 * np.pi * phase)


def peak(at: float, width: float) -> Series:
    return np.exp(-np.square((hour - at) / width))


outdoor = 7 - 9 * wave((day - 20) / 365) - 3.5 * wave((hour - 3) / 24) + drift(0.98, 0.7)
daylight = np.maximum(wave((hour - 12) / 24), 0) * (0.6 - 0.35 * wave((day + 10) / 365))
sun = daylight * (0.7 + drift(0.95, 0.09)).clip(0.1, 1)
price = 170 + 80 * peak(8, 2) + 150 * peak(19, 2.2) - 70 * peak(3, 2.5) - 120 * sun - 2 * outdoor + drift(0.97, 9)
price += (rng.random(len(times)) < 0.004) * rng.exponential(400, len(times))
price[year == 2023] *= 1.15
load = np.where((hour >= 7) & (hour < 20), 45_000, 20_000) + rng.normal(0, 2000, len(times))

columns = {
    "year": year,
    "hour": hour,
    "price_eur_mwh": price.round(2),
    "outdoor_c": outdoor.round(2),
    "pv_w": (60_000 * sun).round(),
    "load_w": load.round(),
}
with Path("building.csv").open("w", newline="") as file:
    csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
