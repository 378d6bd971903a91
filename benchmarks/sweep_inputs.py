"""One firm's synthetic exports, at any length and width."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

_OPENING, _DAYS = np.datetime64("2024-01-01"), 730
CUT_OFF = "2025-09-01"
_EVENTS_A_LEAD = 4


@dataclass(frozen=True)
class Exports:
    """Each export has about `rows` rows, or a few for each, and `padding` columns of no use."""

    rows: int
    padding: int

    def leads(self, seed: int, *, padded: bool = True) -> pl.DataFrame:
        random, rows = np.random.default_rng([0, seed]), self.rows
        visits, spend = random.poisson(4, rows), random.uniform(0, 900, rows).round()
        source = random.choice(["web", "event", "referral", "partner"], rows)
        odds = 0.3 * visits + 0.8 * (source == "referral") - ((spend - 500) / 400) ** 2 - 1.8
        columns = {
            "lead_id": self._ids(f"L{seed}-"),
            "email": self._ids(f"person{seed}.") + "@example.com",
            "visits": visits,
            "spend": spend,
            "source": source,
            "won": (random.random(rows) < expit(odds)).astype(int),
        }
        return self._padded(columns, random) if padded else pl.DataFrame(columns)

    def events(self) -> pl.DataFrame:
        """Of the leads of seed 0."""
        random, rows = np.random.default_rng(1), _EVENTS_A_LEAD * self.rows
        eagerness = random.gamma(1, size=self.rows)
        who = random.choice(self.rows, rows, p=eagerness / eagerness.sum())
        columns = {
            "lead_id": self._ids("L0-").gather(who),
            "at": _OPENING + random.integers(_DAYS, size=rows),
            "type": random.choice(["visit", "email", "call", "order"], rows),
        }
        return self._padded(columns, random)

    def customers(self) -> pl.DataFrame:
        random, rows = np.random.default_rng(2), self.rows
        seats, age = 1 + random.poisson(5, rows), random.integers(1, 48, rows)
        life = random.geometric(expit(-2.5 - 0.15 * seats))
        columns = {
            "customer_id": self._ids("C"),
            "seats": seats,
            "revenue": random.lognormal(4, 0.5, rows).round(2),
            "months": np.minimum(life, age),
            "churned": (life <= age).astype(int),
        }
        return self._padded(columns, random)

    def orders(self) -> pl.DataFrame:
        random = np.random.default_rng(3)
        first = random.uniform(0, _DAYS, self.rows)
        span = np.minimum(random.exponential(300, self.rows), _DAYS - first)
        repeats = random.poisson(random.gamma(1, 0.015, self.rows) * span)
        again = np.arange(self.rows).repeat(repeats)
        days = np.append(first, first[again] + random.random(len(again)) * span[again])
        columns = {
            "customer_id": self._ids("C").gather(np.append(np.arange(self.rows), again)),
            "date": _OPENING + days.astype(int),
            "amount": random.gamma(4, 12, len(days)).round(2),
        }
        return self._padded(columns, random)

    def deals(self, days_later: int = 0) -> pl.DataFrame:
        random, rows = np.random.default_rng(4), self.rows
        quality, created = random.normal(size=rows), random.integers(_DAYS, size=rows)
        closed = created + 1 + random.gamma(3, 20, rows).astype(int)
        outcome = np.where(random.random(rows) < expit(quality - 0.7), "Won", "Lost")
        is_open = closed >= _DAYS + days_later
        columns = {
            "deal_id": self._ids("D"),
            "created": _OPENING + created,
            "closed": np.where(is_open, np.datetime64("NaT", "D"), _OPENING + closed),
            "quality": quality.round(2),
            "amount": random.lognormal(8, 0.8, rows).round(),
            "stage": np.where(is_open, "Open", outcome),
        }
        return self._padded(columns, random)

    def _ids(self, prefix: str) -> pl.Series:
        return prefix + pl.Series(np.arange(self.rows)).cast(pl.String)

    def _padded(self, columns: dict[str, object], random: np.random.Generator) -> pl.DataFrame:
        frame = pl.DataFrame(columns)
        labels = pl.Series(["north", "south", None])
        padding = {
            f"field_{number}": random.normal(50, 10, frame.height).round(1)
            if number % 4
            else labels.gather(random.integers(len(labels), size=frame.height))
            for number in range(self.padding)
        }
        return frame.hstack(pl.DataFrame(padding))
