"""What a fit learns about one column before it looks at the outcome."""

from hashlib import sha256
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel

from app.engine.features.frame import Frame, Values
from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.tables.table import Levels

BLANK_LABEL = "(blank)"
RARE_LABEL = "(other)"
# How these two read in a sentence.
LABEL_WORDS = {BLANK_LABEL: "blank", RARE_LABEL: "a rare value"}
# A level with fewer rows would get a coefficient that is mostly noise.
RARE_BELOW_ROWS = 10
# A value that fewer leads have could point to a person, so no model stores or shows it. Official
# statistics commonly suppress the cells of a table below this size.
PRIVATE_BELOW_LEADS = 5
# Stands for all such values in training. No cell's key starts with a space.
PRIVATE_KEY = " private"
# Bounds the coefficients that one column can add.
MAX_LEVELS = 100

# Somebody who names a column with so few levels wants to see each of them.
_FEW_LEVELS = 20
# Quantiles of so many rows are as good as those of all.
_QUANTILE_ROWS = 50_000
# Straight terms extrapolate this many ranges out: beyond any real lead, and short of overflow.
_REACH = 1e9


class Filled(NamedTuple):
    """Numbers with the typical value in place of each blank."""

    values: Floats
    blank: Mask


class NumberEncoding(BaseModel, frozen=True):
    """`held` numbers stop at the edges of the range seen in training.

    With a `cycle`, a number beyond the range goes back into it by whole cycles instead.
    """

    kind: Literal["number", "boolean"]
    typical: float
    low: float
    high: float
    blank_share: float
    held: bool = False
    cycle: float = 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        margin = 0.0 if self.held else _REACH * (self.high - self.low)
        return self.low - margin, self.high + margin

    @property
    def usual_range(self) -> tuple[float, float]:
        """A number outside this range earns a note."""
        margin = 0.0 if self.held else (self.high - self.low) / 2
        return self.low - margin, self.high + margin

    def encode(self, values: Values) -> Filled:
        assert not isinstance(values, Levels)
        blank = np.isnan(values)
        if blank.any():
            values = np.where(blank, self.typical, values)
        floor, ceiling = self.bounds
        if values.min() < floor or values.max() > ceiling:
            values = self.within_bounds(values)
        return Filled(values, blank)

    def within_bounds(self, values: Any) -> Any:
        """For one number or an array of them."""
        floor, ceiling = self.bounds
        if self.cycle:
            values = np.where(values > ceiling, ceiling - (ceiling - values) % self.cycle, values)
        return np.clip(values, floor, ceiling)


class CategoryEncoding(BaseModel, frozen=True):
    """Levels in the order of their codes. The last is the commonest, and the reference.

    The code after the last stands for the average lead. Rare values are not stored, so any value
    that is not listed joins them in `pool_code`. It scores as the average lead if there is no pool,
    or if the pool is too `thin` to learn from. `digests` know values without holding them.
    """

    kind: Literal["category"] = "category"
    labels: list[str]
    shares: list[float]
    codes: dict[str, int]
    blank_code: int
    pool_code: int | None = None
    thin: bool = False
    digests: dict[str, int] = {}
    pool_is_reference: bool = False  # Imported coefficients do not name their reference level.

    @property
    def average_code(self) -> int:
        return len(self.labels)

    @property
    def unlisted_code(self) -> int:
        return self.average_code if self.pool_code is None else self.pool_code

    @property
    def unlisted_is_average(self) -> bool:
        return self.pool_code is None or self.thin

    @property
    def hides_values(self) -> bool:
        """Whether a digest stands for a value that an export of the model cannot name."""
        return not self.digests.keys() <= set(map(_digest, self.codes))

    @property
    def named_levels(self) -> list[str]:
        """The labels that are values of the column, commonest first."""
        keyed = set(self.codes.values())
        named = [each for code, each in enumerate(self.labels) if code in keyed]
        return [label for label in (*named[-1:], *named[:-1]) if label != RARE_LABEL]

    def known_code(self, key: str) -> int | None:
        code = self.codes.get(key)
        if code is None and self.digests:
            return self.digests.get(_digest(key))
        return code

    def knows(self, key: str) -> bool:
        return self.known_code(key) is not None

    def code_of(self, key: str) -> int:
        code = self.known_code(key)
        return self.unlisted_code if code is None else code

    def encode(self, values: Values) -> "np.ndarray[tuple[int], np.dtype[np.int16]]":
        assert isinstance(values, Levels)
        lookup = [self.code_of(key) for key in values.keys]
        return np.array([*lookup, self.blank_code], np.int16).take(values.codes)


Encoding: TypeAlias = NumberEncoding | CategoryEncoding


def learn_number(values: Floats, counts: Floats, *, boolean: bool) -> NumberEncoding:
    blank = np.isnan(values)
    blank_share = float(counts[blank].sum() / counts.sum())
    if blank.all():
        return NumberEncoding(kind="number", typical=0, low=0, high=0, blank_share=1)
    if blank_share:
        values, counts = values[~blank], counts[~blank]
    return NumberEncoding(
        kind="boolean" if boolean else "number",
        typical=float(np.average(values, weights=counts)) if boolean else _median(values, counts),
        low=float(values.min()),
        high=float(values.max()),
        blank_share=blank_share,
    )


def learn_category(values: Levels, counts: Floats, *, pool_few: bool) -> CategoryEncoding:
    """Pool the rare levels. Without `pool_few`, a column with few levels keeps all that it may."""
    labels, keys = [BLANK_LABEL, *values.labels], ["", *values.keys]
    sizes = values.leads(counts)
    seen = sorted(np.flatnonzero(sizes), key=lambda level: (-sizes[level], labels[level].lower()))
    is_private = np.array([key == PRIVATE_KEY for key in keys])
    # Each private lead may stand for a level of its own.
    keeps_few = not pool_few and len(seen) + sizes[is_private].sum() <= _FEW_LEVELS
    is_listed = sizes >= (PRIVATE_BELOW_LEADS if keeps_few else RARE_BELOW_ROWS)
    is_listed &= ~is_private
    is_listed[0] |= keeps_few
    groups = [[level] for level in seen if is_listed[level]][:MAX_LEVELS]
    common = {level for (level,) in groups}
    pool = [level for level in seen if level not in common]
    groups += [pool] if pool else []
    groups = groups[1:] + groups[:1]
    codes = {int(level): code for code, group in enumerate(groups) for level in group}
    # Blanks alone are no pool.
    pool_code = codes[int(pool[0])] if any(pool) else None
    return CategoryEncoding(
        labels=[RARE_LABEL if n == pool_code else labels[each[0]] for n, each in enumerate(groups)],
        shares=[float(sizes[group].sum() / sizes.sum()) for group in groups],
        blank_code=codes.pop(0, len(groups)),
        codes={keys[level]: code for level, code in codes.items() if is_listed[level]},
        pool_code=pool_code,
        thin=pool_code is not None and bool(sizes[pool].sum() < RARE_BELOW_ROWS),
    )


def without_private_values(frame: Frame, counts: Floats, people: Integers | None = None) -> Frame:
    """With one level for all the values that few leads have, before anything learns from them.

    `people` numbers the rows' leads, where a lead has a row at each of several cut-offs.
    """
    changed = {}
    for name, values in frame.columns.items():
        if not isinstance(values, Levels):
            continue
        size = len(values.keys) + 1
        if people is None:
            leads = values.leads(counts)
        else:
            pairs = np.unique(people.astype(np.int64) * size + values.codes + 1)
            leads = sums_by(pairs % size, np.ones(len(pairs)), size)
        if ((leads[1:] > 0) & (leads[1:] < PRIVATE_BELOW_LEADS)).any():
            kept = np.flatnonzero(leads[1:] >= PRIVATE_BELOW_LEADS)
            lookup = np.append(np.full(size - 1, len(kept)), -1).astype(np.int32)
            lookup[kept] = np.arange(len(kept))
            changed[name] = Levels(
                lookup[values.codes],
                [*(values.keys[code] for code in kept), PRIVATE_KEY],
                [*(values.labels[code] for code in kept), RARE_LABEL],
            )
    return frame.with_columns(changed)


def curve_knots(values: Floats, most: int) -> tuple[float, ...]:
    """Knots at quantiles. A value that many rows share gets one knot, and leaves the rest free."""
    sample = values[:: 1 + len(values) // _QUANTILE_ROWS]
    distinct, sizes = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if len(distinct) > most:
        capped = np.minimum(sizes, sizes.sum() / most)
        capped = np.minimum(capped, capped.sum() / most)
        shares = np.linspace(0.005, 0.995, most)
        distinct = np.unique(np.quantile(distinct, shares, weights=capped, method="inverted_cdf"))
    return tuple(distinct.tolist())


def _digest(key: str) -> str:
    return sha256(key.lower().encode(errors="replace")).hexdigest()[:16]


def _median(values: Floats, counts: Floats) -> float:
    every = slice(None, None, 1 + len(values) // _QUANTILE_ROWS)
    weights = None if np.ptp(counts[every]) == 0 else counts[every]
    return float(np.quantile(values[every], 0.5, weights=weights, method="inverted_cdf"))
