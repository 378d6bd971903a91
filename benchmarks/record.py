"""The score log's speed, and how often the track record's alarm is right."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.model_years import ModelYear, watch

# Wins in one sales cycle, which is what decides how soon a fall can show.
_VOLUMES = (0, 100, 200, 10**9)


class _Year(NamedTuple):
    wins_a_cycle: float
    furthest: float
    caught: bool


def alarms(folder: Path, years: int = 200, looks_every: int = 7, first_seed: int = 0) -> None:
    """healthy model-years that raise the alarm, and falls of a third caught in two sales cycles"""
    seeds = range(first_seed, first_seed + years)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        found = list(pool.map(model_year, seeds, [looks_every] * years))
    print(f"{sum(each.furthest >= 1 for each in found)} of {years} healthy years raised the alarm")
    print(f"{sum(each.caught for each in found)} of {years} falls were caught")
    for least, most in pairwise(_VOLUMES):
        own = [each.caught for each in found if least <= each.wins_a_cycle < most]
        print(f"  from {least} wins a cycle: {sum(own)} of {len(own)}")


def model_year(seed: int, looks_every: int) -> _Year:
    random = np.random.default_rng([seed, 1])
    cycle, rate = int(random.integers(20, 91)), float(np.exp(random.uniform(*np.log([0.05, 0.4]))))
    leads_a_day = float(np.exp(random.uniform(*np.log([10, 120]))))
    year = ModelYear(seed, leads_a_day, cycle, rate)
    watched = watch(year, looks_every=looks_every, scores_every=int(random.choice([1, 7])))
    return _Year(leads_a_day * rate * cycle, *watched)
