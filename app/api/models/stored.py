"""A trained model as database rows, and back. Nothing is pickled."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets.lineage import Lineage
from app.api.models.schemas import TrainRequest
from app.api.models.tables import CoefficientRow, Version
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Model, Trained
from app.engine.families.registry import ModelFigures
from app.engine.features.recipe import Recipe
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.stats.held_out import HeldOut
from app.engine.tables.table import Table
from app.errors import Problem
from app.platform.db import utc_now


@dataclass(frozen=True)
class LoadedVersion:
    id: str
    name: str
    version: int
    model: Model
    request: TrainRequest
    figures: ModelFigures
    lineage: Lineage
    revised_at: datetime | None = None

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def header(self) -> dict[str, str]:
        """For an answer that is a file."""
        return {"Leadlift-Model-Version": str(self.version)}

    @property
    def scorecard(self) -> EquationModel:
        """The model, for a call that needs its equations."""
        if not isinstance(self.model, EquationModel):
            raise Problem(
                "wrong_model_kind",
                f"'{self.name}' predicts {self.model.predicts}, and has no equation for a lead.",
                remedy="POST /v1/valuations gives each customer's figures, and the model's "
                "`backtest` says how well they hold.",
            )
        return self.model

    @property
    def columns(self) -> list[str]:
        """Those that a table must have."""
        if isinstance(self.model, EquationModel):
            return list(dict.fromkeys(source.column for source in self.model.fields))
        return self.figures.features

    @property
    def is_unvalidated(self) -> bool:
        return isinstance(self.model, EquationModel) and self.model.unvalidated

    def require_validation(self) -> None:
        """For whatever promises a sum or a range."""
        if self.is_unvalidated:
            raise Problem(
                "model_not_validated",
                f"The coefficients of '{self.name}' were imported, and nothing shows yet that they "
                "hold. Check them on leads with their outcomes first.",
                remedy=f"POST /v1/models/{self.reference}/evaluate does that.",
            )

    def require_columns(self, table: Table) -> None:
        """Refuses a data set that lacks a column which the model reads."""
        if isinstance(self.model, EquationModel):
            for source in self.model.fields:
                source.require_in(table)
        else:
            for name in self.figures.features:
                table.column(name, "the model")

    @cached_property
    def scorer(self) -> LeadScorer:
        return LeadScorer(self.scorecard)


def write_findings(version: Version, trained: Trained[Any]) -> None:
    """All but the coefficients."""
    held_out = io.BytesIO()
    np.savez(held_out, allow_pickle=False, **vars(trained.held_out))
    version.figures = trained.figures.model_dump()
    version.recipe = trained.model.model_dump()
    version.effects = {
        equation: [effect.model_dump() for effect in effects]
        for equation, effects in trained.effects.items()
    }
    version.held_out = held_out.getvalue()


def write_results(session: Session, version: Version, trained: Trained[Any]) -> None:
    version.trained_at = utc_now()
    write_findings(version, trained)
    session.flush()
    rows = [
        {"version_id": version.id, "equation": equation, "position": position, **dict(coefficient)}
        for equation, table in trained.coefficients.items()
        for position, coefficient in table.items()
    ]
    session.execute(sa.insert(CoefficientRow), rows)


def read_version(session: Session, row: Version) -> LoadedVersion:
    request = TrainRequest.model_validate(row.request)
    rows = session.scalars(sa.select(CoefficientRow).filter_by(version_id=row.id)).all()
    if not rows or row.recipe is None:
        raise LookupError("The version was deleted while it was being read.")
    model = request.family.model.model_validate(with_estimates(row.recipe, rows))
    figures = ModelFigures.model_validate(row.figures)
    lineage = Lineage.model_validate(row.lineage)
    return LoadedVersion(
        row.id, row.name, row.version, model, request, figures, lineage, row.revised_at
    )


def with_estimates(stored: dict[str, Any], rows: Iterable[Any]) -> dict[str, Any]:
    """A model's fields, from its recipe and the likes of `CoefficientRow`."""
    if "equations" not in stored:
        return {**stored, "estimates": {row.term: row.estimate for row in rows}}
    equations: dict[str, Any] = {}
    for name, equation in stored["equations"].items():
        recipe = Recipe.model_validate(equation["recipe"])
        equations[name] = {**equation, "recipe": recipe, "coefficients": [0.0] * recipe.width}
    for row in rows:
        equations[row.equation]["coefficients"][row.position] = row.estimate
    return {**stored, "equations": equations}


def read_held_out(stored: bytes) -> HeldOut:
    with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
        fields = {name: each if each.ndim else each.item() for name, each in arrays.items()}
    return HeldOut(**fields)
