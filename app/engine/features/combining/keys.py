"""Finding the same lead, account or product in two exports.

Ids go by the rule of `tables/ids.py`. A name is matched as people type it: `GTXPro` is `GTX Pro`.
"""

import numpy as np
import polars as pl

from app.engine.roles.names import is_id
from app.engine.stats.arrays import Integers
from app.engine.stats.threads import in_parallel
from app.engine.tables.ids import ADDRESS, as_ids, require_unrounded, undressed
from app.engine.tables.levels import category_keys
from app.engine.tables.table import Table

UNMATCHED = -1

_IN_THOUSANDS = r"^[0-9]{1,3}(,[0-9]{3})+$"
_CODE = r"^\S*[0-9]\S*$"
_GAP = r"[\s\-_.,'/]"
# 1-23 is not 12-3, so a gap between digits stays, as a mark that no cell has.
_GAP_IN_DIGITS = rf"([0-9]){_GAP}+([0-9])"
# So many cells show whether a column holds codes.
_SAMPLE = 1000
# The steps of a search stay in a core's cache for so many cells.
_CHUNK = 65_536


def key_cells(table: Table, column: str) -> pl.Series:
    """A column to match on. Ids that a spreadsheet has rounded are refused."""
    cells = table.text(column)
    require_unrounded(cells, table.column(column).name)
    return cells


class Keys:
    """The distinct keys of one column. `codes` numbers its rows' keys, from 0 to `size`.

    `column_names` are those of the columns that will be matched. Codes such as `aB12` that are
    not named as ids are told apart exactly, but may be found by another spelling if they
    `are_ids` of no lead and only one fits.
    """

    def __init__(self, cells: pl.Series, *column_names: str, are_ids: bool = False) -> None:
        cells = cells.cast(pl.String)
        self._spellings = cells.drop_nulls().unique(maintain_order=True)
        sample = self._spellings.head(_SAMPLE).str.strip_chars()
        are_codes, are_addresses = (
            2 * sample.str.contains(form).sum() > len(sample) for form in (_CODE, ADDRESS)
        )
        named = any(map(is_id, column_names)) or are_addresses
        self.are_exact = named or are_codes
        self._may_be_respelt = are_codes and not named and not are_ids
        keys = self._keys_of(self._spellings)
        first = keys.is_first_distinct() & keys.is_not_null()
        self._keys = keys.filter(first)
        self._spelling_codes = (
            np.arange(len(keys), dtype=np.int32) if first.all() else _places(keys, self._keys)
        )
        self.labels = (
            self._keys if self.are_exact else self._spellings.filter(first).str.strip_chars()
        )
        self.size = len(self._keys)
        self.codes = self._spelling_codes if len(cells) == len(keys) else self.find(cells)

    def find(self, cells: pl.Series) -> Integers:
        """Each cell's code, or `UNMATCHED`."""
        cells = cells.cast(pl.String)
        if len(self._spellings) == 1 and cells.eq_missing(self._spellings[0]).all():
            return np.full(len(cells), self._spelling_codes[0])  # One lead, with its own rows.
        # Nearly all are spelt as here, and only the others' distinct spellings need any work.
        places = _places(cells, self._spellings)
        codes: Integers = np.append(self._spelling_codes, np.int32(UNMATCHED)).take(places)
        if len(rest := np.flatnonzero(places == UNMATCHED)):
            others = cells.gather(rest)
            distinct = others.drop_nulls().unique()
            codes[rest] = np.append(self._respelt(distinct), UNMATCHED)[_places(others, distinct)]
        return codes

    def _respelt(self, spellings: pl.Series) -> Integers:
        codes = _places(self._keys_of(spellings), self._keys)
        if not self._may_be_respelt:
            return codes
        own = _as_typed(self._keys)
        unique = own.is_unique().arg_true().to_numpy().astype(np.int32)
        nearest = np.append(unique, UNMATCHED)[_places(_as_typed(spellings), own.gather(unique))]
        return np.where(codes == UNMATCHED, nearest, codes)

    def _keys_of(self, spellings: pl.Series) -> pl.Series:
        return as_ids(spellings) if self.are_exact else _as_typed(spellings)


def listed_ids(cells: pl.Series, keys: Keys) -> pl.DataFrame:
    """An `id` for each part of a `cell` such as `5001;5002` or `["a1", "b2"]`."""
    # Names have commas of their own.
    separator = r"[;|,\n]" if keys.are_exact else r"[;|\n]"
    lists = pl.DataFrame({"cell": cells.filter(cells.str.contains(rf"{separator}|^\["))})
    parts = pl.col("cell").str.replace_all(separator, ";").str.split(";")
    ids = lists.with_columns(id=parts).explode("id")
    ids = ids.with_columns(pl.col("id").str.strip_chars(" \r[]{}\"'")).filter(pl.col("id") != "")
    # 5,001 is one number, unless both its parts are ids.
    ids = ids.with_columns(known=keys.find(ids["id"]) != UNMATCHED)
    return ids.filter(
        ~pl.col("cell").str.contains(_IN_THOUSANDS) | pl.col("known").all().over("cell")
    ).drop("known")


def _as_typed(spellings: pl.Series) -> pl.Series:
    keys = category_keys(undressed(spellings))
    for _ in range(2):  # Matches cannot overlap, as those of 1-2-3 would.
        keys = keys.str.replace_all(_GAP_IN_DIGITS, "${1}\0${2}")
    keys = keys.str.replace_all(_GAP, "")
    return keys.set((keys == "").fill_null(False), None)


def _places(cells: pl.Series, distinct: pl.Series) -> Integers:
    """Where each cell stands among the distinct ones, going by their 64-bit hashes.

    A join of a log's ids takes five times as long, since each step of it misses the cache. Hashes
    are even, so a hash's top bits say where in their order it is, to within a step or two.
    """
    hashes = distinct.hash().to_numpy()
    order = np.append(np.argsort(hashes), UNMATCHED).astype(np.int32)
    ordered = np.append(np.sort(hashes), np.uint64(2**64 - 1))
    bits = len(distinct).bit_length() + 1
    shift = np.uint64(64 - bits)
    starts = np.searchsorted(ordered, np.arange(2**bits, dtype=np.uint64) << shift).astype(np.int32)

    def find(start: int) -> Integers:
        wanted = cells.slice(start, _CHUNK).hash().to_numpy()
        at = starts.take((wanted >> shift).view(np.int64))
        behind = np.flatnonzero(ordered.take(at) < wanted)
        while len(behind):
            at[behind] += 1
            behind = behind[ordered.take(at[behind]) < wanted[behind]]
        return np.where(ordered.take(at) == wanted, order.take(at), UNMATCHED)

    return np.concatenate(in_parallel(find, range(0, len(cells) + 1, _CHUNK)))
