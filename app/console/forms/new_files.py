"""After a detour to upload: which of a form's fields each new file is for."""

from contextlib import suppress
from difflib import SequenceMatcher

from app.api.datasets.service import get_dataset
from app.api.datasets.tables import Dataset
from app.console.forms.fields import Choice, Option
from app.console.visit import Visit
from app.engine.tables.values import name_key
from app.errors import Problem

# A newer export may gain or lose a few columns. Two kinds of file share little more than a key.
_SUCCESSOR_SHARES = 0.7


class NewFiles:
    def __init__(self, visit: Visit) -> None:
        self._runtime = visit.runtime
        self._files = [found for each in visit.uploaded if (found := self._find(each))]
        # By a new file's id: what was chosen in the fields that it has taken.
        self._replaced: dict[str, object] = {}
        self._notices: list[str] = []

    @property
    def notices(self) -> list[str]:
        unused = (each for each in self._files if each.id not in self._replaced)
        return self._notices + [f"'{each.name}' is uploaded, and not chosen." for each in unused]

    def offer_to(self, field: Choice, *, takes_any: bool) -> None:
        """The field takes the successor of its file. With `takes_any`, it takes the likeliest."""
        free = [x for x in self._files if self._replaced.get(x.id, field.value) == field.value]
        if not free:
            return
        old, listed = self._find(field.value), {option.value for option in field.options}

        def likeliness(new: Dataset) -> tuple[bool, float, float]:
            names = SequenceMatcher(None, old.name, new.name).ratio() if old else 0
            return new.id in listed, _shared_columns(old, new), names

        new = max(free, key=likeliness)
        if not takes_any and _shared_columns(old, new) < _SUCCESSOR_SHARES:
            return
        self._replaced[new.id] = field.value
        notice = f"'{new.name}' is uploaded, and chosen under “{field.label}”."
        if new.id not in listed:
            # With the old file still chosen, the form would go through on the wrong people.
            field.options = [Option(new.id, new.name), *field.options]
            notice += " It does not seem to have the columns that are needed there."
        field.show(new.id)
        self._notices.append(notice)

    def _find(self, dataset_id: object) -> Dataset | None:
        with suppress(Problem):
            return get_dataset(self._runtime, str(dataset_id)) if dataset_id else None
        return None


def _shared_columns(old: Dataset | None, new: Dataset) -> float:
    """The Jaccard index of their columns' names."""
    if old is None:
        return 0.0
    before, after = (set(map(name_key, file.column_names)) for file in (old, new))
    return len(before & after) / max(len(before | after), 1)
