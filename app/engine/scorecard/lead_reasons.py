"""One lead's reasons, in the words that `table_reasons` gives a table's."""

from app.engine.features.encodings import CategoryEncoding
from app.engine.scorecard.lead_reading import LeadValues
from app.engine.scorecard.reason_numbers import STEPS, all_points, numeral
from app.engine.scorecard.reason_phrases import BLANK, number_state, rare_value
from app.engine.scorecard.reasons import EXCEPTION, MOST_CHARACTERS, REASONS, SEPARATOR, Reasons


def lead_reasons(reasons: Reasons, sizes: list[float], values: LeadValues) -> list[str]:
    """`sizes` has one for each of `reasons.columns`."""
    strengths, told = list(map(abs, sizes)), list[str]()
    length = -len(SEPARATOR)
    for strength in sorted(strengths, reverse=True):
        if not strength > reasons.smallest:
            break
        index = strengths.index(strength)
        strengths[index] = 0.0
        column, size = reasons.columns[index], sizes[index]
        encoding, value = column.encoding, values[column.name]
        if isinstance(encoding, CategoryEncoding):
            state, show = -1 if value is None else encoding.code_of(value), rare_value
        else:
            state, show = BLANK if value is None else number_state(encoding, value), numeral  # type: ignore[assignment]
        is_exception = size * column.trend[state] < 0
        if is_exception and strength < column.mean_size:
            continue
        before, after = column.phrases[state]
        subject = before if after is None else f"{before}{show(value)}{after}"
        amount = all_points()[round(strength * STEPS)] if reasons.in_points else numeral(strength)
        sign, remark = "+" if size > 0 else "-", EXCEPTION if is_exception else ""
        reason = f"{subject}: {sign}{amount}{reasons.unit}{remark}"
        length += len(SEPARATOR) + len(reason)
        if told and length > MOST_CHARACTERS:
            break
        told.append(reason)
        if len(told) == REASONS:
            break
    return told
