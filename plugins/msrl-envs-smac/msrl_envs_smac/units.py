"""The kinds of unit, with the figures of the Wings of Liberty data that SMAC's maps are built on."""

from typing import Literal

import attrs

from msrl_core import setting

Tag = Literal["light", "armoured", "biological"]


@attrs.frozen(kw_only=True)
class UnitType:
    """Distances are in cells and times in game seconds, of which an agent's step is half of one."""

    health: float = setting(45.0, "Hit points.", above=0)
    shield: float = setting(
        0.0, "Shield points, which take damage before health, have no armour, and regenerate.", at_least=0
    )
    armour: float = setting(0.0, "The damage subtracted from each hit on health.", at_least=0)
    regeneration: float = setting(0.0, "Health regained each second.", at_least=0)
    tags: tuple[Tag, ...] = setting(
        (), "The tags that decide which damage bonuses apply against it. Only biological units can be healed."
    )
    layer: Literal["ground", "tall", "air"] = setting("ground", "Tall and air units ignore terrain and other layers.")
    radius: float = setting(0.375, "The radius of its body, in cells.", at_least=0.1, at_most=3)
    speed: float = setting(2.25, "Its speed, in cells a second.", at_least=0, at_most=8)
    weapon: Literal["instant", "missile", "beam", "burst", "heal"] = setting(
        "instant", "How its attacks deliver their damage."
    )
    damage: float = setting(0.0, "The damage of one hit. For a healer, the health restored each second.", at_least=0)
    bonus: float = setting(0.0, "The extra damage to units that have the tag bonus_against.", at_least=0)
    bonus_against: Tag = setting("armoured", "The tag that earns the bonus.")
    hits: int = setting(1, "Hits in one attack.", at_least=1, at_most=16)
    hit_gap: float = setting(0.0, "The time between the hits of one attack.", at_least=0, at_most=10)
    cooldown: float = setting(1.0, "Time between attacks.", at_least=0.125, at_most=60)
    wind_up: float = setting(0.0, "How long it must stand and aim before an attack.", at_least=0, at_most=10)
    range: float = setting(0.1, "The range of its weapon, measured between the edges of the two bodies.", above=0)
    splash: float = setting(0.0, "The radius of splash damage, or how far a beam sweeps to each side.", at_least=0)
    hits_air: bool = setting(False, "Whether it can attack air units.")
    cooldown_scale: float = setting(
        15.0, "The divisor of its cooldown in the global state, in units of 1/16 s.", above=0
    )


_LIGHT: tuple[Tag, ...] = ("light", "biological")
_ZERG = 0.2734

# fmt: off
UNITS = {
    "baneling": UnitType(
        health=30, regeneration=_ZERG, tags=("biological",), speed=2.5,
        weapon="burst", damage=20, bonus=15, bonus_against="light", range=0.25, splash=2.2, cooldown_scale=1,
    ),
    "colossus": UnitType(
        health=200, shield=150, armour=1, tags=("armoured",), layer="tall", radius=1,
        weapon="beam", damage=20, hits=2, cooldown=2.2, wind_up=0.083, range=6, splash=1.25, cooldown_scale=24,
    ),
    "hydralisk": UnitType(
        health=80, regeneration=_ZERG, tags=_LIGHT, radius=0.625,
        weapon="missile", damage=12, cooldown=0.83, wind_up=0.208, range=5, hits_air=True, cooldown_scale=10,
    ),
    "marauder": UnitType(
        health=125, armour=1, tags=("armoured", "biological"), radius=0.5625,
        weapon="missile", damage=10, bonus=10, cooldown=1.5, range=6, cooldown_scale=25,
    ),
    "marine": UnitType(health=45, tags=_LIGHT, damage=6, cooldown=0.8608, wind_up=0.05, range=5, hits_air=True),
    "medivac": UnitType(
        health=150, armour=1, tags=("armoured",), layer="air", radius=0.75, speed=2.75,
        weapon="heal", damage=9, range=4,
    ),
    "spine_crawler": UnitType(
        health=300, armour=2, regeneration=_ZERG, tags=("armoured", "biological"), radius=0.875, speed=0,
        weapon="missile", damage=25, bonus=5, cooldown=1.6, wind_up=0.333, range=7,
    ),
    "stalker": UnitType(
        health=80, shield=80, armour=1, tags=("armoured",), radius=0.625, speed=2.9531,
        weapon="missile", damage=10, bonus=4, cooldown=1.44, wind_up=0.167, range=6, hits_air=True, cooldown_scale=35,
    ),
    "zealot": UnitType(
        health=100, shield=50, armour=1, tags=_LIGHT, radius=0.5,
        damage=8, hits=2, hit_gap=0.28, cooldown=1.2, cooldown_scale=22,
    ),
    "zergling": UnitType(
        health=35, regeneration=_ZERG, tags=_LIGHT, speed=2.9531,
        damage=5, cooldown=0.696, wind_up=0.167, cooldown_scale=11,
    ),
}
# fmt: on
