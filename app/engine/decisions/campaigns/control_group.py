"""The chosen leads who are left alone, so that the campaign's effect can be measured."""

import numpy as np
from scipy import special

from app.engine.decisions.campaigns.figures import CampaignFigures, Holdout
from app.engine.decisions.campaigns.prospects import Contacts, Prospects
from app.engine.stats.arrays import Mask
from app.engine.stats.measures import Z95
from app.errors import Note, note

# The usual demand on a test: that four in five of them show an effect which is there.
_POWER = 0.8
# Another seed than that of the lots among equal leads, so that the two draws are unrelated.
_SEED = 1
# Each share of a list that may be proposed, with the part of the promised effect that it must be
# able to detect. A long list can afford a precise answer.
_PROPOSALS = ((0.05, 0.2), (0.1, 0.25), (0.2, 0.5))


def draw_control_group(chosen: int, fraction: float) -> Mask:
    """Which of so many chosen leads are withheld."""
    return np.random.default_rng(_SEED).permutation(chosen) < round(fraction * chosen)


def describe_control_group(
    figures: CampaignFigures, prospects: Prospects, chosen: Contacts, withheld: Mask
) -> None:
    held_out = int(withheld.sum())
    figures.holdout = Holdout(leads=held_out)
    if not 0 < held_out < len(withheld):
        message = "The list is too short to have both contacted leads and a control group."
        figures.notes.append(Note(code="holdout_too_small", message=message))
        return
    detectable = _detectable_effect(prospects, chosen, held_out)
    expected = float(chosen.of(prospects.wins).mean())
    figures.holdout = Holdout(
        leads=held_out, detectable_effect=detectable, expected_effect=expected
    )
    message = (
        f"A control group of {held_out:,} can detect an effect of {100 * detectable:.1f} points or "
        f"more, and the promise rests on {100 * expected:.1f}."
    )
    if expected < detectable:
        message += " The results will probably not settle whether the campaign works."
    code = "holdout_too_small" if expected < detectable else "holdout"
    figures.notes.append(Note(code=code, message=message))


def propose_control_group(figures: CampaignFigures, prospects: Prospects, chosen: Contacts) -> None:
    if not len(chosen.leads) or figures.measured_anyway:
        return
    expected = float(chosen.of(prospects.wins).mean())
    for fraction, part in _PROPOSALS:
        held_out = round(fraction * len(chosen.leads))
        if held_out and _detectable_effect(prospects, chosen, held_out) <= part * expected:
            figures.suggested_holdout_fraction = fraction
            finding = (
                f"The list is long enough to measure what a contact adds, by leaving {held_out:,} "
                f"of it ({fraction:.0%}) alone as a control group."
            )
            remedy = f"Plan it again with `holdout_fraction` {fraction}."
            figures.notes.append(note("holdout_suggested", finding, remedy=remedy))
            return


def _detectable_effect(prospects: Prospects, chosen: Contacts, held_out: int) -> float:
    treated, untreated = (float(each.mean()) for each in prospects.rates(chosen))
    variance = treated * (1 - treated) / (len(chosen.leads) - held_out)
    # A group in which nobody is expected to win still has to be told from one in which few do.
    variance += max(untreated * (1 - untreated), 1 / held_out) / held_out
    return min(float((Z95 + special.ndtri(_POWER)) * np.sqrt(variance)), 1.0)
