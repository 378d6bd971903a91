"""Job titles and e-mail addresses, replaced by what they say about a lead."""

import numpy as np

from app.engine.features.encodings import RARE_BELOW_ROWS
from app.engine.features.frame import Source
from app.engine.features.terms import Factor, columns_of
from app.engine.features.traits import (
    FREE_MAIL,
    common_words,
    holds_job_titles,
    trait_name,
    trait_values,
)
from app.engine.features.unusable import holds_addresses
from app.engine.stats.arrays import Floats
from app.engine.tables.table import Levels
from app.engine.training.columns import ChosenColumns, Reserved
from app.engine.training.history import History

# Why a column of titles or addresses is of no use as it stands.
_AS_IT_STANDS = {"email", "free_text", "too_many_values"}


def add_traits(choice: ChosenColumns, history: History, reserved: Reserved) -> None:
    """The column stays among those left out, until a fit turns out to read one of its traits."""
    counts = history.counts[history.used]
    alone = [term[0].column for term in choice.terms if len(term) == 1]
    unusable = [each.column for each in choice.left_out if each.reason in _AS_IT_STANDS]
    joint = [term for term in choice.terms if len(term) > 1] + (choice.further_terms or [])
    needed_whole = {*columns_of(joint), *reserved.always_read}
    for column in (*alone, *unusable):
        cells = choice.values[column]
        if column in needed_whole or not isinstance(cells, Levels):
            continue
        if (traits := _traits_of(column, cells, counts)) is None:
            continue
        # Whoever asks for titles by name gets a coefficient for each common one as well.
        is_wanted = column in choice.named and traits != [FREE_MAIL] and _has_common(cells, counts)
        if column in alone and not is_wanted:
            choice.leave_out(column, "no_effect", "Nothing in it helps to predict the outcome.")
        for trait in traits:
            if history.table.find(trait_name(column, trait)) is None:
                _add(choice, choice.sources[column], trait, trait_values(trait, cells))


def _traits_of(column: str, cells: Levels, counts: Floats) -> list[str] | None:
    if holds_addresses(column, cells, counts):
        return [FREE_MAIL]
    return common_words(cells, counts) if holds_job_titles(column, cells, counts) else None


def _has_common(cells: Levels, counts: Floats) -> bool:
    return bool((cells.leads(counts)[1:] >= RARE_BELOW_ROWS).any())


def _add(choice: ChosenColumns, whole: Source, trait: str, values: Floats) -> None:
    name = trait_name(whole.name, trait)
    choice.values[name] = values
    choice.sources[name] = Source(
        name=name,
        type="boolean",
        had_blanks=bool(np.isnan(values).any()),
        trait=trait,
        trait_of=whole.name,
        combined_in=whole.combined_in,
    )
    choice.terms.append((Factor(name),))
    if whole.name not in choice.named:
        choice.open_to_doubt.append(name)
