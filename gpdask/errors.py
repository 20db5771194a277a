"""Errors that a user can mend, and help in wording them."""

import difflib
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message gives the file, the place, the cause and the remedy."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, and how many more there are."""
    shown = [repr(str(item)) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_list(given: object) -> list[Any]:
    """One thing or several, as a list. Text is one thing."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    longer = [choice for choice in by_lower_case if choice.startswith(f"{name}_".lower())]
    close = longer or difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
    options = (
        f"Choose from {listing(by_lower_case.values(), 20)}."
        if by_lower_case
        else "There are none."
    )
    return InputError(f"Unknown {kind} {str(name)!r}.{hint} {options}")


def among(kind: str, names: object, choices: Iterable[Any]) -> list[Any]:
    """The choices with these names, of which there may be one or several."""
    by_text, wanted = {str(choice): choice for choice in choices}, map(str, as_list(names))
    try:
        return [by_text[name] for name in dict.fromkeys(wanted)]
    except KeyError as error:
        raise unknown(kind, error.args[0], by_text) from None


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """`value`, if it is a whole number in the range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} can be {most:,} at most, not {int(value):,}.")
    return int(value)


def number_between(name: str, value: object, low: float, high: float, *, ends: bool) -> float:
    """`value`, if it is a number in the range. `ends` says whether the ends belong to it."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (ends and number in (low, high)):
            return number
    wanted = f"from {low:g} to {high:g}" if ends else f"above {low:g} and below {high:g}"
    raise InputError(
        f"{name} must be a number {wanted.removesuffix(' and below inf')}, not {value!r}."
    )


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
