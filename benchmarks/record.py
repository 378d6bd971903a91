"""The score log's speed, and how often the alerts of track record and drift are right."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.drifting import SHIFTS, watch_drift
from tests.support.model_years import ModelYear, watch

# Wins in one sales cycle, which is what decides how soon a fall can show.
_VOLUMES = (0, 100, 200, 10**9)


class _Year(NamedTuple):
    wins_a_cycle: float
    furthest: float
    caught: bool
    drifted: bool
    shifts_caught: dict[str, bool]


def alarms(folder: Path, years: int = 200, looks_every: int = 7, first_seed: int = 0) -> None:
    """healthy model-years that raise the alarm, and falls of a third caught in two sales cycles"""
    seeds = range(first_seed, first_seed + years)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        found = list(pool.map(model_year, seeds, [looks_every] * years))
    off, drifted = np.array([(each.furthest >= 1, each.drifted) for each in found]).T
    print(f"{np.sum(off | drifted)} of {years} healthy years raised an alert")
    print(f"  of the track record: {off.sum()}; of drift: {drifted.sum()}")
    print(f"{sum(each.caught for each in found)} of {years} falls were caught")
    for least, most in pairwise(_VOLUMES):
        own = [each.caught for each in found if least <= each.wins_a_cycle < most]
        print(f"  from {least} wins a cycle: {sum(own)} of {len(own)}")
    for shift in SHIFTS:
        own = [each.shifts_caught[shift] for each in found if shift in each.shifts_caught]
        print(f"{shift} in a main driver: {sum(own)} of {len(own)} caught in eight weeks")


def model_year(seed: int, looks_every: int) -> _Year:
    random = np.random.default_rng([seed, 1])
    cycle, rate = int(random.integers(20, 91)), float(np.exp(random.uniform(*np.log([0.05, 0.4]))))
    leads_a_day = float(np.exp(random.uniform(*np.log([10, 120]))))
    year = ModelYear(seed, leads_a_day, cycle, rate)
    watched = watch(year, looks_every=looks_every, scores_every=int(random.choice([1, 7])))
    return _Year(leads_a_day * rate * cycle, *watched, *watch_drift(year, looks_every))
