"""The errors that skycounts raises on purpose. Each message names a cause and a remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class SkycountsError(Exception):
    """Base of all errors that the user can mend."""


class InputError(SkycountsError, ValueError):
    """A file, setting or argument cannot be used."""


class OutputError(SkycountsError):
    """A result cannot be stored."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the file or key that was being handled in front of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the likeliest correction."""
    choices = {choice.lower(): choice for choice in known}
    close = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean '{choices[close[0]]}'?" if close else ""
    listed = ", ".join(choices.values()) or "none"
    return InputError(f"unknown {kind} '{name}'.{hint} Known: {listed}.")
