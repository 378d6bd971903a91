"""Training in the test's own process, on synthetic columns or a file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from app.engine.decisions.evaluation import evaluate
from app.engine.decisions.version import TrainedVersion
from app.engine.families.registry import ModelOptions, train
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.table_scores import score_table
from app.engine.tables.reading import read_file
from app.engine.training.training import TrainingContext


def table_of(source, **options):
    """A Path, a data frame or a dict of columns, read as its upload would be."""
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(source, Path):
            frame, source = pd.DataFrame(source), Path(folder) / "leads.csv"
            frame.to_csv(source, index=False)
        with source.open("rb") as file:
            table = read_file(file, workspace=Path(folder), **options)
        return table.slice(0, table.rows)


def fit(source, target="won", economics=None, **request):
    """A plain fit unless `fit` says otherwise."""
    table = source if hasattr(source, "read_as") else table_of(source)
    specification = ModelOptions(target=target, **{"fit": "plain", **request})
    return train(table, specification, TrainingContext(economics))


def prospects(rows=600, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "visits": random.poisson(3, rows),
            "spend": random.uniform(10, 500, rows).round(2),
            "source": random.choice(["web", "referral", "event"], rows, p=[0.5, 0.3, 0.2]),
            "demo": random.integers(0, 2, rows),
        }
    )
    score = -2.5 + 0.3 * frame.visits + 0.003 * frame.spend + 0.6 * frame.demo
    return frame.assign(won=draw(random, score + 0.8 * (frame.source == "referral")))


def draw(random, log_odds):
    return (random.random(len(log_odds)) < expit(np.asarray(log_odds))).astype(int)


def by_term(coefficients, field="estimate"):
    """From a trained model, or from a list of coefficients."""
    if hasattr(coefficients, "figures"):
        coefficients = coefficients.figures.coefficients
    return {dict(row)["term"]: dict(row)[field] for row in coefficients}


def left_out(trained):
    return {entry.column: entry.reason for entry in trained.figures.left_out}


def notes(trained):
    return {note["code"]: note["message"] for note in trained.figures.notes}


def as_version(trained, past=None, **request):
    """`past` is the table that it learnt from, or None if that was deleted."""
    model = trained.model
    options = ModelOptions(target=model.target, **request)

    def history():
        return past and model.read_history(past, model.as_studied(past, options))

    return TrainedVersion(model, trained.figures, options, history)


def evaluated(trained, table, past=None, **request):
    version = as_version(trained, past, **request)
    return evaluate(version, table, version.request)


def assert_back_ends_agree(model, table):
    """Each row has the same digits, reasons and notes alone as in the table; gives the notes."""
    scores, scorer, said = score_table(model, table), LeadScorer(model), set()
    routine = {("blank_value", source.name) for source in model.columns if source.had_blanks}
    routine.add(("pooled_model", model.segment_by))  # A file has a column for the segment.
    for row, lead in enumerate(table.frame().to_dicts()):
        alone = scorer.score(lead)
        assert alone[model.value_name] == scores.values[row]
        if model.treatments:
            assert alone["uplift"] == scores.uplifts[row]
            assert alone["treatment"] == scores.treatments[row]
        assert alone["percentile"] == scores.percentiles[row]
        assert alone["grade"] == scores.grades[row]
        assert alone["grade_meaning"] == scores.grade_meanings[row]
        assert "; ".join(alone["reasons"]) == (scores.reasons[row] or "")
        assert all(alone[field] == values[row] for field, values in scores.follow_ups.items())
        told = [n for n in alone["notes"] if (n["code"], n.get("column")) not in routine]
        in_file = scores.notes[row] or ""
        assert all(note["message"] in in_file for note in told)
        assert len(in_file) == len(" ".join(note["message"] for note in told))
        said |= {(note["code"], note.get("column")) for note in told}
    return said
