import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.api.reports.svg import draw
from app.engine.explaining import number_formats
from app.engine.explaining.charts import Axis, Chart, Layer
from app.engine.explaining.response_curves import response_curves
from app.engine.families.registry import ModelOptions, train
from app.engine.tables.reading import read_records


def test_the_server_starts_without_the_drawing_libraries():
    code = "import sys, app.main; print({'jinja2', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_charts_drawn_at_once_match_those_drawn_in_turn():
    def drawn(top):
        chart = Chart("", "", Axis("x"), Axis("y"), [Layer("line", [0, 1], [0, top])])
        return re.sub(r"\b[mp][0-9a-f]{10}\b", "id", draw(chart))

    tops = [10.0**power for power in range(6)]
    with ThreadPoolExecutor(len(tops)) as pool:
        together = list(pool.map(drawn, tops))
    assert together == list(map(drawn, tops)) and len(set(together)) == len(tops)


def test_each_segments_curve_is_its_own_equation_at_its_typical_row():
    lines = {"old": (4, 7, 13), "young": (3, 5, 8)}
    records = [
        {"age": age, "x": x, "z": z, "y": a + b * x + c * z}
        for age, (a, b, c) in lines.items()
        for x in range(11)
        for z in range(5)
    ]
    asked = ModelOptions(target="y", kind="linear", features=["x", "z"], segment_by="age")
    trained = train(read_records(records), asked)
    (chart,) = response_curves(trained.model, trained.model.words, ["x"], trained.effects, None)
    curves = {layer.label: layer for layer in chart.layers if layer.shape == "line"}
    for age, (a, b, c) in lines.items():
        np.testing.assert_allclose(curves[age].y, a + b * curves[age].x + c * 2)


@pytest.mark.parametrize(
    ("form", "value", "text"),
    [
        (number_formats.percent, 0.99996, "over 99.9%"),
        (number_formats.percent, 0.996, "99.6%"),
        (number_formats.percent, 0.0004, "0.04%"),
        (number_formats.percent, 1e-9, "under 0.001%"),
        (number_formats.percent, 0, "0%"),
        (number_formats.money, -1234.5678, "−1,235"),
        (number_formats.money, 0.004, "0.004"),
        (number_formats.money, -0.0, "0"),
        (number_formats.change, 0.0312, "+0.031"),
    ],
)
def test_rounding_keeps_the_sign_and_never_claims_all_or_none(form, value, text):
    assert form(value) == text
