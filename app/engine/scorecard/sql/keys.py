"""`category_key` in SQL, as far as the values that a model knows call for it.

SQLite has no regular expressions and folds only ASCII, so this is all done with REPLACE.
"""

import unicodedata
from collections.abc import Collection, Iterable, Sequence

from app.engine.scorecard.sql.expressions import Expressions, Operand, Sql
from app.engine.scorecard.sql.steps import Steps
from app.engine.tables.values import category_key

# Tab, line feed, carriage return and the space that does not break.
_OTHER_SPACES = (9, 10, 13, 160)
# Dashes, curly quotes, ß and the final sigma, which fold to something else without being capitals.
_VARIANTS = "\u2212\u2013\u2014\u2018\u2019\u201c\u201d\u00df\u03c2"
_DIGITS = "0123456789"
# SQLite's parser has room for some 25 calls within each other.
_MOST_NESTED = 12


class SqlCategoryKeys:
    def __init__(self, sql: Expressions, steps: Steps) -> None:
        self._sql, self._steps = sql, steps

    def of(self, column: str, known: Collection[str], spellings: Iterable[str] = ()) -> Sql:
        """A cell's key, or NULL for a blank. It is exact where it is one of those `known`."""
        sql = self._sql
        text = self._steps.let(column, self._single_spaced(column))
        folded = self.replaced(column, text, _foldings(known, spellings))
        key = sql.call("NULLIF", sql.call("LOWER", folded), "")
        if cased_ids := [each for each in known if each != each.lower()]:
            key = sql.case([(sql.is_in(text, cased_ids), text)], key)
        if sql.dialect == "sqlite":  # It stores true and false as 1 and 0.
            words = {"1": "true", "0": "false"}
            stored = [(digit, word) for digit, word in words.items() if digit not in known]
            key = sql.case([(sql.is_in(text, [d]), w) for d, w in stored if w in known], key)
        if any(not each.strip(f"-.,{_DIGITS}") for each in known):
            key = self._without_trailing_zeros(self._steps.let(column, key), known)
        return self._steps.let(column, key)

    def replaced(self, hint: str, text: Sql, pairs: Sequence[tuple[Operand, Operand]]) -> Sql:
        for done, (old, new) in enumerate(pairs):
            if done and done % _MOST_NESTED == 0:
                text = self._steps.let(hint, text)
            text = self._sql.call("REPLACE", text, old, new)
        return text

    def _single_spaced(self, column: str) -> Sql:
        sql = self._sql
        # Each space becomes an opening and a closing mark. Within a run of spaces, they cancel.
        opening, closing = sql.character(1), sql.character(2)
        pairs: list[tuple[Operand, Operand]] = [(sql.character(c), " ") for c in _OTHER_SPACES]
        space, seam = sql.joined(opening, closing), sql.joined(closing, opening)
        pairs += [(" ", space), (seam, ""), (space, " ")]
        text = sql.cast(self._steps.cell(column), "TEXT")
        return sql.call("TRIM", self.replaced(column, text, pairs))

    def _without_trailing_zeros(self, key: Sql, known: Collection[str]) -> Sql:
        """A database may write 10 as 10.0, and 2.5 as 2.50."""
        sql = self._sql
        mark = sql.strip(sql.strip(key, f"-{_DIGITS}", "LEADING"), _DIGITS, "TRAILING")
        bare = sql.strip(sql.call("REPLACE", key, ",", "."), "0", "TRAILING")
        # Such as 1,500, which may be a thousand and a half.
        as_written = [each for each in known if "," in each or ("." in each and each[-1] in "0.")]
        branches = [(sql.is_in(key, as_written), key)] if as_written else []
        return sql.case([*branches, (sql.is_in(mark, ".,"), sql.strip(bare, ".", "TRAILING"))], key)


def _foldings(known: Collection[str], spellings: Iterable[str]) -> list[tuple[str, str]]:
    """What to put in place of the characters beyond ASCII that a known value may be spelt with."""
    keys = "\n".join(known)
    letters = {each for each in {*keys, *keys.upper(), *"".join(spellings)} if not each.isascii()}
    pairs = []
    for letter in sorted(letters | set(_VARIANTS)):
        folded = category_key(letter)
        if folded and folded in keys:
            forms = dict.fromkeys([letter, unicodedata.normalize("NFD", letter)])
            pairs += [(form, folded) for form in forms if form != folded]
    # A letter with its accent apart must go before the same letter without one.
    return sorted(pairs, key=lambda pair: -len(pair[0]))
