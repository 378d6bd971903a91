"""A quick fit, so that the study can ask what the columns leave unexplained."""

from dataclasses import dataclass

import numpy as np

from app.engine.features.recipe import Recipe, learn_recipe
from app.engine.features.squares import Squares
from app.engine.scorecard.scorecard import Equation
from app.engine.stats.arrays import Floats
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import Link
from app.engine.stats.maximum_likelihood import fit_penalised
from app.engine.training.columns import ChosenColumns
from app.engine.training.sample import Sample
from app.engine.training.tuning.tuning import Tuning

# Its scores only have to be roughly right.
_ROWS = 50_000
_TOLERANCE = 0.01
# A prior standard deviation of one unit of score, so that no column can stop the fit.
_RIDGE = 1.0
# With more coefficients, it is quicker to find the columns that help and fit only those.
_WIDEST = 500


@dataclass(frozen=True)
class Pilot:
    choice: ChosenColumns
    max_terms: int

    def scores(self, sample: Sample, link: Link) -> Floats:
        part, choice = sample.at_most(_ROWS), self.choice
        if np.ptp(part.outcomes) == 0:
            part = sample
        recipe = learn_recipe(part.frame, part.counts, choice.sources, choice.terms, pool_few=True)
        if recipe.width > min(_WIDEST, self.max_terms):
            chosen = Tuning(part, recipe, link, required=[], flexible=[], max_terms=self.max_terms)
            terms = [term for term in recipe.terms if term[0].column in chosen.columns]
            recipe = Recipe.of(recipe.encodings, terms)
        design, scaling = recipe.design(recipe.encode(part.frame), part.frame.rows, scaled=True)
        regression = Regression(design, part.outcomes, part.weights / part.weights.mean(), link)
        penalty = np.diag([0.0, *[_RIDGE] * (recipe.width - 1)])
        top = fit_penalised(
            regression, penalty, regression.null_coefficients(), tolerance=_TOLERANCE
        )
        coefficients = scaling.to_own_units(top.coefficients).tolist()
        equation = Equation(recipe=recipe, squares=Squares({}), coefficients=coefficients)
        return equation.scores(sample.frame)
