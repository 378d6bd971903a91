import numpy as np

from app.engine.features.frame import Frame, Source
from app.engine.features.squares import mark_squares


def test_a_square_must_agree_beyond_its_first_rows():
    columns = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 400)), strict=True))
    columns["a"][:12] = np.nan
    columns |= {f"{name}_sq": (values**2).round(4) for name, values in columns.items()}
    columns["c_sq"][50] = 99
    sources = {name: Source(name=name, type="number") for name in columns}

    marked = mark_squares(Frame(400, columns), sources).values()
    assert {s.name: s.square_of for s in marked if s.square_of} == {"a_sq": "a", "b_sq": "b"}
