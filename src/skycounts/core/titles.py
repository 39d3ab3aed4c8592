"""The titles of columns, and the units that they state."""

import re
from functools import lru_cache
from itertools import pairwise

from skycounts.core.units import parse_unit

# Words that are a unit wherever they stand.
_UNIT_WORD = (
    r"(?i:[kmgt]?ev|ergs?|deg(?:rees?)?|arcmin(?:utes?)?|arcsec(?:onds?)?|m?rad(?:ians?)?|sr"
    r"|c?m\^?-?2)(?![A-Za-z])"
)
_BRACKETED = re.compile(r"(.*?)[\s_/]*[(\[](.*)[)\]]")
_SUFFIXED = re.compile(rf"(.+?)[\s_/]+(?:in[\s_])?((?:per[\s_]|1/)?(?:{_UNIT_WORD}|[kM]?pc\b).*)")
_WITH_NUMBER = re.compile(rf"(?<![A-Za-z^\d])(?<![A-Za-z^]-)\d[\d.eE+]*[\s_]*{_UNIT_WORD}")
_GROUP = r"\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)"


def plain(title: str) -> str:
    """In lower case, with letters and digits alone."""
    return re.sub(r"[^a-z0-9]", "", title.lower().replace("°", "deg").replace("²", "2"))


def split_title(title: str) -> tuple[str, str]:
    """The name and the unit in "E (MeV)", "E[MeV]", "E_MeV" or "E/MeV". The unit may be ""."""
    title = title.strip()
    if match := _BRACKETED.fullmatch(title):
        argument = re.fullmatch("(?i)log(10)?|l[ng]", match[1]) or re.fullmatch(
            "[^hdsm°]", match[2]
        )
        return (title, "") if argument else (match[1], match[2].strip())
    match = _SUFFIXED.fullmatch(title)
    value = match and re.search(r"(^|[ -])[\d.]+$", match[1])  # as in "a mass of 100 GeV"
    return (match[1], match[2]) if match and not value else (title, "")


def title_cells(line: str) -> list[str]:
    """The cells of a line of titles or units. A unit in brackets stays with its title."""
    line = re.sub(r'(?i)^[#%\s]*(columns?:)?|\[\d+\]|"', "", line).strip(" ")
    outside = re.sub(_GROUP, lambda group: "x" * len(group[0]), line)
    if separator := next((mark for mark in ";\t," if mark in outside), None):
        ends = [-1, *(at for at, mark in enumerate(outside) if mark == separator), len(line)]
        return [line[a + 1 : b].strip() for a, b in pairwise(ends)]
    words = re.findall(rf"(?:{_GROUP}|\S)+", line)
    if words and words[0][0] not in "([-":
        words = re.findall(rf"(?:\s*(?:{_GROUP})|\S)+", line)
    return words


@lru_cache(1000)  # astropy takes milliseconds to refuse a word
def _is_unit(text: str) -> bool:
    return not text or parse_unit(text) is not None


def units_in_row(cells: list[str]) -> list[str] | None:
    """The units, if these cells are a row of them."""
    units = [re.sub(r"^-*$|^[(\[]-*[)\]]$|^[(\[](.*)[)\]]$", r"\1", cell) for cell in cells]
    known = all(map(_is_unit, units))
    return units if known and units_named(" , ".join(units)) else None


def units_named(text: str) -> list[str]:
    """The units that some prose names, other than in a value such as "100 GeV"."""
    return re.findall(rf"(?<![A-Za-z]){_UNIT_WORD}", _WITH_NUMBER.sub("", text))
