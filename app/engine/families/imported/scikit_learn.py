"""The names that scikit-learn's `get_feature_names_out` gives, in the other tools' notation."""

import re
from collections.abc import Collection
from math import comb
from typing import NamedTuple

# A ColumnTransformer puts its step's name first. Salesforce's own fields end in __c.
_STEP = re.compile(r"(?P<step>[a-z][a-z0-9_\-]*?)__(?!p?c(?:$|[\W_]))(?P<rest>.+)")
_UNCHANGED = re.compile(r"remainder|pass(through)?|keep")
_OF_NUMBERS = re.compile(r"num|scal|standard|cont")
_POWER = re.compile(r"\^[0-9]+$")
# The column of ones that PolynomialFeatures adds.
BIAS = "1"


class Feature(NamedTuple):
    """`term` joins its factors with colons. `step` is the transformer that made it, if named."""

    term: str
    step: str | None

    @property
    def may_be_scaled(self) -> bool:
        return self.step is not None and not _UNCHANGED.fullmatch(self.step)

    @property
    def may_be_a_level(self) -> bool:
        return self.step is None or (self.may_be_scaled and not _OF_NUMBERS.search(self.step))


def read_features(names: Collection[str]) -> dict[str, Feature]:
    """`names` are without the intercept. Those of other tools stay as they are."""
    steps = {name: found for name in names if (found := _STEP.fullmatch(name))}
    if len(steps) == len(names):
        features = {name: Feature(found["rest"], found["step"]) for name, found in steps.items()}
    else:
        features = {name: Feature(name, None) for name in names}
    for step in {each.step for each in features.values()}:
        terms = {name: each.term for name, each in features.items() if each.step == step}
        known = set(terms.values()) - {BIAS}
        factors = {term: _factors(term, known) for term in known}
        columns = sum(len(own) == 1 and not _POWER.search(own[0]) for own in factors.values())
        # It has every pair. Otherwise, Email Opens beside Email and Opens is a column of its own.
        if sum(len(own) == 2 for own in factors.values()) >= comb(columns, 2):
            for name, term in terms.items():
                features[name] = Feature(":".join(factors.get(term, [term])), step)
    return features


def _factors(term: str, terms: Collection[str]) -> list[str]:
    """PolynomialFeatures writes a product as `a b`, and has a term for each of the two."""
    for space in re.finditer(" ", term):
        first, rest = term[: space.start()], term[space.end() :]
        if _POWER.sub("", first) in terms:
            others = _factors(rest, terms)
            if all(_POWER.sub("", each) in terms for each in others):
                return [first, *others]
            break
    return [term]
