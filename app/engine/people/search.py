"""From an id or an address to every column in which it, or an id that it leads to, is theirs.

A found row leads on only by values that no other row of its table has. An id leads to another
table only if something ties the two: a recipe, their rows, or their names with no rival.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from app.engine.features.encodings import PRIVATE_BELOW_LEADS
from app.engine.people.identifiers import is_address, is_serial
from app.engine.people.ties import Place, Verdict, by_the_names, by_the_rows
from app.engine.roles.people import id_columns
from app.engine.tables.table import Table
from app.engine.tables.values import name_key

# Columns that are known to hold the same ids, each as its data set and its name's key.
Tie: TypeAlias = frozenset[tuple[str, str]]
Values: TypeAlias = dict[Place, set[str]]


class Search:
    """`found` is in the order of finding. `doubtful` needs an answer, and `left` is others'.

    `confirmed` are the choices in which, by that answer, a doubtful match is the person.
    """

    def __init__(
        self,
        tables: Mapping[str, Table],
        stated: Mapping[str, Collection[str]],
        ties: Iterable[Tie],
        confirmed: Collection[str],
        heartbeat: Callable[[], None] = lambda: None,
    ) -> None:
        self._places: list[Place] = []
        for dataset_id, table in tables.items():
            heartbeat()
            own: list[Place] = []
            columns = id_columns(table, stated.get(dataset_id, ()))
            own += [Place(dataset_id, table, column, own) for column in columns]
            self._places += own
        self._ties, self._confirmed, self._heartbeat = list(ties), confirmed, heartbeat
        self._bonds: dict[frozenset[Place], Verdict | None] = {}
        self._waiting: deque[tuple[Place, set[str]]] = deque()
        self._followed: Values = defaultdict(set)
        self._unsure: Values = defaultdict(set)
        self._others: Values = defaultdict(set)
        self.found: Values = {}
        self.addresses: set[str] = set()

    @property
    def doubtful(self) -> Values:
        return self._not_found(self._unsure)

    @property
    def left(self) -> Values:
        return self._not_found(self._others)

    def held_by_others(self, values: set[str]) -> set[str]:
        """Those that some column has as the id of anybody or anything else."""
        return set[str]().union(*self._not_found(self._holding(values)).values())

    def look_for(self, identifiers: Sequence[str]) -> None:
        """Addresses first: they show which of several ids 17 is meant."""
        self._look_for_addresses(set(filter(is_address, identifiers)))
        self._follow_up()
        for identifier in identifiers:
            is_placed = any(identifier in values for values in self.found.values())
            if not (is_address(identifier) or is_placed):
                self._look_for_id(identifier)
                self._follow_up()

    def _look_for_addresses(self, addresses: set[str]) -> None:
        new = addresses - self.addresses
        self.addresses |= new
        for place, held in self._holding(new).items():
            for address in sorted(held):
                self._settle(place, {address}, "doubt" if _is_shared(place, address) else "same")

    def _look_for_id(self, identifier: str) -> None:
        values = {identifier}
        holders = sorted(self._holding(values), key=_likeliest_first)
        if is_serial(identifier):
            holders = [place for place in holders if place.is_personal] or holders
        if not holders:
            return
        first = holders[0]
        verdicts = self._sort(first, values)
        is_alone = all(
            verdicts[place] == "same" or (_shows_people(first) and not _shows_people(place))
            for place in holders
        )
        is_a_guess = first.column.whose == "shared" or (
            is_serial(identifier) and not first.is_personal
        )
        if is_alone and not is_a_guess:
            self._settle(first, values, "same")
            return
        for place in holders:
            self._settle(place, values, "doubt")

    def _follow_up(self) -> None:
        while self._waiting:
            origin, values = self._waiting.popleft()
            # A column of ids may have some addresses too, as a shop's has for its guests.
            self._look_for_addresses(addresses := set(filter(is_address, values)))
            if not (values := values - addresses):
                continue
            for place, verdict in self._sort(origin, values).items():
                is_of_note = verdict != "other" or (origin.is_personal and place.is_personal)
                if is_of_note and (place is not origin or place.is_personal):
                    self._settle(place, place.among(values), verdict)

    def _settle(self, place: Place, values: set[str], verdict: Verdict) -> None:
        if verdict != "same" and place.choice not in self._confirmed:
            (self._unsure if verdict == "doubt" else self._others)[place] |= values
            return
        if not (new := values - self.found.get(place, set())):
            return
        self.found.setdefault(place, set()).update(new)
        rows = place.rows_of(self.found[place])
        for sibling in place.siblings:
            # An order leads to its lines. Only a person leads to another id of that person.
            is_key = sibling.column.whose == "record" and not sibling.column.repeats
            if sibling is place or is_key or (place.is_personal and sibling.is_personal):
                own = set(sibling.cells.filter(rows).drop_nulls())
                own -= set(sibling.cells.filter(sibling.rows_of(own) & ~rows))
                if own := own - self._followed[sibling]:
                    self._followed[sibling] |= own
                    self._waiting.append((sibling, own))

    def _sort(self, origin: Place, values: set[str]) -> dict[Place, Verdict]:
        """For each column that holds some of these ids, whether they are `origin`'s there."""
        holders = self._holding(values)
        known = [place for place, held in holders.items() if held <= self._followed[place]]
        theirs = self._with_their_ties([origin, *known], holders)
        rest = [place for place in holders if place not in theirs]
        bonds = {place: {self._bond(place, each) for each in theirs} for place in rest}
        namesakes = self._with_their_ties([p for p in rest if "other" in bonds[p]], rest)
        lists = [place for place in rest if place.is_personal and not place.column.repeats]
        anchor = min(theirs, key=lambda place: (place.column.repeats, _likeliest_first(place)))
        verdicts: dict[Place, Verdict] = dict.fromkeys(theirs, "same")
        for place in rest:
            if place in namesakes:
                verdicts[place] = "other"
            elif "doubt" in bonds[place]:
                verdicts[place] = "doubt" if any(map(is_serial, holders[place])) else "same"
            else:
                rivals = lists if any(map(is_serial, holders[place])) else []
                strangers = [each for each in (*namesakes, *rivals) if each is not place]
                verdicts[place] = by_the_names(anchor, place, holders[place], strangers)
        return verdicts

    def _with_their_ties(self, start: list[Place], among: Collection[Place]) -> list[Place]:
        group = list(dict.fromkeys(start))
        for member in group:
            group += [p for p in among if p not in group and self._bond(member, p) == "same"]
        return group

    def _bond(self, one: Place, other: Place) -> Verdict | None:
        if (pair := frozenset((one, other))) not in self._bonds:
            self._heartbeat()
            ends = {(each.dataset_id, name_key(each.column.name)) for each in pair}
            is_akin = one.column.noun == other.column.noun or one.is_personal == other.is_personal
            if any(ends <= tie for tie in self._ties):
                self._bonds[pair] = "same"
            elif one.dataset_id == other.dataset_id or not is_akin:
                self._bonds[pair] = None
            else:
                self._bonds[pair] = by_the_rows(one, other)
        return self._bonds[pair]

    def _holding(self, values: set[str]) -> Values:
        holders, has_addresses = {}, any(map(is_address, values))
        for place in self._places:
            if values and (has_addresses or not place.column.of_addresses):
                self._heartbeat()
                if held := place.among(values):
                    holders[place] = held
        return holders

    def _not_found(self, matches: Values) -> Values:
        rest = {place: values - self.found.get(place, set()) for place, values in matches.items()}
        return {place: values for place, values in rest.items() if values}


def _is_shared(place: Place, address: str) -> bool:
    """A CRM has a person twice or three times, but an address of more is an office's."""
    rows = place.rows_of({address})
    people = [each for each in place.siblings if each.is_personal and not each.column.of_addresses]
    counts = [each.cells.filter(rows).n_unique() for each in people]
    if not place.is_personal:
        counts.append(int(rows.sum()))
    return bool(counts) and min(counts) >= PRIVATE_BELOW_LEADS


def _shows_people(place: Place) -> bool:
    """A table with nothing but its own `id` may as well list products."""
    return place.is_personal and bool(place.column.noun or place.addresses)


def _likeliest_first(place: Place) -> tuple[bool, ...]:
    return not _shows_people(place), not place.is_personal, place.column.repeats
