"""The words in which a family speaks of its models."""

from collections.abc import Callable
from dataclasses import dataclass

from app.engine.explaining.charts import Axis


@dataclass(frozen=True)
class Vocabulary:
    kind: str
    """As in "a tuned logit"."""
    outcome: str
    """What is predicted, in the user's own text."""
    one: str
    """As in "a typical lead"."""
    judged: str
    """What validation counts, as in "the top 30% of leads"."""
    quantity: str
    """As in "the probability for a typical lead". The outcome stands at a `{}`."""
    change_in: str
    """As in "the average change in the chance of {}"."""
    describe_change: Callable[[float, str], str]
    """From a size and "higher" or "lower" to "a chance 3.0 percentage points higher"."""
    loss: str
    axis: Axis
    unit: float
    """Effects are shown in multiples of this."""
    unit_name: str
