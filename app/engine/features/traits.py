"""What a job title or an e-mail address says about a lead, as answers of yes or no.

A model reads these traits and never the cell, so it holds no title and no address.
"""

from functools import lru_cache

import numpy as np
import polars as pl

from app.engine.roles.names import has_a_job_word, is_job_title
from app.engine.stats.arrays import Floats
from app.engine.tables.table import Levels

# The one trait of an address. Any other trait is a word, which cannot hold this mark.
FREE_MAIL = "@free-mail"
# What parts the words of a title. SQL has to do the same with REPLACE, so the list is short.
WORD_BREAKS = " ,./-&()|;:+"

_PROVIDERS = {
    "aol": "com co.uk de fr",
    "gmx": "com de net at ch fr co.uk",
    "hotmail": "com co.uk de fr it es nl be ca com.br com.ar com.au",
    "live": "com co.uk de fr it nl be ca se dk no com.au com.mx",
    "outlook": "com de fr es it jp in com.br com.au",
    "yahoo": "com co.uk de fr it es ca in co.in co.jp co.id com.br com.ar com.au com.mx com.sg",
    "yandex": "com ru",
}
_OTHER_DOMAINS = """
    gmail.com googlemail.com icloud.com me.com mac.com msn.com ymail.com rocketmail.com aim.com
    proton.me protonmail.com pm.me tutanota.com tuta.io fastmail.com hey.com mail.com email.com
    zohomail.com mailinator.com comcast.net verizon.net att.net sbcglobal.net bellsouth.net cox.net
    charter.net btinternet.com sky.com virginmedia.com bigpond.com shaw.ca rogers.com web.de
    t-online.de freenet.de posteo.de bluewin.ch orange.fr wanadoo.fr free.fr laposte.net sfr.fr
    libero.it virgilio.it alice.it tiscali.it ziggo.nl telenet.be skynet.be sapo.pt wp.pl o2.pl
    onet.pl interia.pl seznam.cz mail.ru bk.ru inbox.ru list.ru rambler.ru ukr.net uol.com.br
    bol.com.br terra.com.br rediffmail.com qq.com 163.com 126.com sina.com foxmail.com naver.com
    daum.net hanmail.net
"""
# Stored models score by this list, so a change to it needs an upgrade step.
FREE_MAIL_DOMAINS = frozenset(_OTHER_DOMAINS.split()) | {
    f"{provider}.{ending}" for provider, endings in _PROVIDERS.items() for ending in endings.split()
}

# A word is common if so many leads have it, and this share. A rarer one could be somebody's name.
_FEWEST_LEADS = 20
_RAREST_SHARE = 0.005
# Bounds the time of a fit. Titles seldom have more words that are common.
_MOST_WORDS = 60
# A drop-down list of roles is an ordinary category. Typed titles have more values than this,
_MOST_LISTED_ROLES = 20
# and this share of the leads have one that is too rare to learn from.
_RARE_SHARE = 0.05
# Under any name, a column holds titles if this share of its values name a job.
_JOB_SHARE = 0.3
_SAMPLE_TITLES = 200

_FILLERS = frozenset({"of", "and", "the", "for", "at", "in", "to", "de", "du", "und", "für", "et"})
_AS_SPACES = str.maketrans(dict.fromkeys(WORD_BREAKS, " "))


def trait_name(column: str, trait: str) -> str:
    return f"{column} is free-mail" if trait == FREE_MAIL else f"{column} has '{trait}'"


def has_trait(trait: str, key: str | None) -> float | None:
    """1 or 0 for a cell's `category_key`. A blank, or an address without an @, is neither."""
    if key is None:
        return None
    if trait != FREE_MAIL:
        return float(trait in _words_in(key))
    _, at, domain = key.partition("@")
    return float(domain in FREE_MAIL_DOMAINS) if at else None


def trait_values(trait: str, cells: Levels) -> Floats:
    """As `has_trait`, for a column. NaN stands for neither."""
    keys = pl.Series(cells.keys, dtype=pl.String)
    if trait == FREE_MAIL:
        answers = keys.str.extract("(?s)@(.*)").is_in(list(FREE_MAIL_DOMAINS))
    else:
        answers = (" " + _spaced(keys) + " ").str.contains(f" {trait} ", literal=True)
    return np.append(answers.cast(pl.Float64).to_numpy(), np.nan)[cells.codes]


def holds_job_titles(name: str, cells: Levels, counts: Floats) -> bool:
    sizes = cells.leads(counts)[1:]
    rare = sizes[sizes < _FEWEST_LEADS].sum()
    if np.count_nonzero(sizes) <= _MOST_LISTED_ROLES or rare < _RARE_SHARE * sizes.sum():
        return False
    sample = cells.keys[:: 1 + len(cells.keys) // _SAMPLE_TITLES]
    with_a_job = sum(has_a_job_word(_words_in(key)) for key in sample)
    # A name such as `job_code` stands over values of one word.
    has_phrases = any(len(_words_in(key)) > 1 for key in sample)
    return (is_job_title(name) and has_phrases) or with_a_job >= _JOB_SHARE * len(sample)


def common_words(cells: Levels, counts: Floats) -> list[str]:
    """Commonest first. The outcome plays no part, so every fold may be offered the same words."""
    sizes = cells.leads(counts)[1:]
    words = _spaced(pl.Series(cells.keys, dtype=pl.String)).str.split(" ").list.unique()
    fewest = max(_FEWEST_LEADS, _RAREST_SHARE * sizes.sum())
    common = (
        pl.DataFrame({"word": words, "leads": sizes})
        .explode("word")
        .group_by("word")
        .agg(pl.col("leads").sum())
        .filter(pl.col("leads") >= fewest, pl.col("word").str.contains(r"^\w*[^\W\d]\w*$"))
        .filter(~pl.col("word").is_in(list(_FILLERS)))
        .sort("leads", "word", descending=[True, False])
    )
    return common["word"].head(_MOST_WORDS).to_list()


def _spaced(keys: pl.Series) -> pl.Series:
    return keys.str.replace_many(dict.fromkeys(WORD_BREAKS, " "))


# A lone lead asks for the same title once for each of the model's words.
@lru_cache(maxsize=1)
def _words_in(key: str) -> frozenset[str]:
    return frozenset(key.translate(_AS_SPACES).split(" "))
