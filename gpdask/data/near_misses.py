"""IDs that do not match, but probably name the same line. They are suggested, never joined."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from gpdask.errors import counted

_LOOKALIKES = str.maketrans("oil", "011")
_MOST_COMPARED = 50
_LEAST_SIMILARITY = 0.8
_MOST_SHOWN = 3


def _plain(name: str) -> str:
    """Without case, accents, punctuation, leading zeros, or the X that R puts before a digit."""
    text = unicodedata.normalize("NFKD", name).casefold()
    text = re.sub(r"^x(?=\d)|(?<!\d)0+(?=\d)", "", text)
    return re.sub(r"[\W_]", "", text)


def _as_number(name: str) -> str:
    """A spreadsheet makes 518.29 of 518.290, and 100000 of 1E5."""
    return repr(float(name)) if re.fullmatch(r"\d+\.?\d*([eE]\+?\d\d?)?", name, re.ASCII) else name


def _stem(name: str) -> str:
    """Without TASSEL's :flowcell:lane, and PLINK's doubling."""
    return _plain(re.sub(r"^(.+)_\1$", r"\1", name.partition(":")[0]))


_KEYS: tuple[Callable[[str], str], ...] = (
    _as_number,
    _plain,
    _stem,
    lambda name: re.sub(r"[\W_]", "", name.casefold()).translate(_LOOKALIKES),
)


def find_near_misses(unmatched: Iterable[str], spare: Iterable[str]) -> dict[str, str]:
    """For the unmatched IDs that resemble exactly one of the spare lines, that line."""
    left, spare = [name for name in unmatched if name], list(spare)
    found: dict[str, str] = {}
    if not (left and spare):
        return found
    for key in _KEYS:
        groups = _grouped(spare, key)
        found |= {name: alike[0] for name in left if len(alike := groups[key(name)]) == 1}
        left = [name for name in left if name not in found]
    # L12 is no misprint of L13, so only names with the same digits are compared.
    groups = _grouped(spare, _digits)
    for name in left:
        if len(rivals := groups[_digits(name)]) <= _MOST_COMPARED:
            close = difflib.get_close_matches(name, rivals, 2, _LEAST_SIMILARITY)
            found |= {name: close[0]} if len(close) == 1 else {}
    return found


def _digits(name: str) -> str:
    return re.sub(r"\D", "", name)


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def describe_near_misses(near_misses: Mapping[str, str]) -> str:
    if not near_misses:
        return ""
    pairs = [f"{given!r} for {line!r}" for given, line in near_misses.items()]
    rest = f" and {len(pairs) - _MOST_SHOWN:,} more" if len(pairs) > _MOST_SHOWN else ""
    return f"{counted(len(pairs), 'ID')} may be misspelled: {', '.join(pairs[:_MOST_SHOWN])}{rest}."
