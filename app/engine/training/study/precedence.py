"""Which of two columns that say the same gets to say it. The fit keeps the earlier one."""

from app.engine.features.frame import Frame
from app.engine.features.terms import Term, columns_of
from app.engine.tables.table import Levels
from app.engine.training.columns import ChosenColumns
from app.engine.training.study.accounts import determines

# A category with so many levels names things, such as accounts, that coarser ones describe.
_MANY_LEVELS = 30


def order_terms(choice: ChosenColumns, frame: Frame, keep: list[str], account: str | None) -> None:
    """Columns in `keep` come first, and a name comes after its attributes."""
    names = columns_of(choice.terms)
    levels = {name: len(x.keys) for name in names if isinstance(x := frame.columns[name], Levels)}

    def described_by(name: str, others: list[str]) -> list[str]:
        return [each for each in others if determines(frame.levels(name).codes, frame.raw(each))]

    def is_a_name(name: str) -> bool:
        if name == account:
            return True
        coarser = [each for each in levels if levels[each] < levels.get(name, 0)]
        return levels.get(name, 0) >= _MANY_LEVELS and bool(described_by(name, coarser))

    def place(term: Term) -> tuple[int, int]:
        name = term[0].column
        if len(term) == 1 and is_a_name(name):
            return 2, 0
        return (0, levels.get(name, 0)) if len(term) == 1 and name in keep else (1, 0)

    choice.terms = sorted(choice.terms, key=place)
    # Numbers come before any category, and enough of them can leave it nothing to say.
    for name in levels.keys() & set(keep):
        numbers = described_by(name, [each for each in choice.open_to_doubt if each not in levels])
        if len(numbers) >= levels[name] - 1:
            for number in numbers:
                choice.leave_out(number, "redundant", f"'{name}' already says all that it does.")
