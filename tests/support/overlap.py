"""Synthetic leads whose form and source hardly vary apart."""

import numpy as np

from tests.support.training import draw


def forms(random, rows=3000):
    """All but a few leads of the form `partner` have the source `referral`, and no others do."""
    partner, x = random.random(rows) < 0.1, random.normal(size=rows).round(2)
    referred = partner ^ (random.random(rows) < np.where(partner, 0.01, 0.001))
    return {
        "form": np.where(partner, "partner", "site"),
        "source": np.where(referred, "referral", random.choice(["search", "ads"], rows)),
        "x": x,
        "won": draw(random, x - 1 + 0.6 * partner + 0.6 * referred),
    }
