"""How results show as text, and in a notebook."""

import math
from collections.abc import Iterable, Sequence
from html import escape


def number(value: float, style: str = ".2f") -> str:
    """A table cell."""
    if math.isnan(value):
        return "undefined"
    return format(value, style).replace("inf", "\N{INFINITY}").replace("-", "\N{MINUS SIGN}")


def with_error(value: float, error: float) -> str:
    """An error that is NaN is left out."""
    return number(value) + ("" if math.isnan(error) else f" ± {error:.2f}")


def html_summary(
    answer: str, header: Sequence[str], rows: Iterable[Sequence[object]], notes: Iterable[str]
) -> str:
    """A sentence, a table and notes. All text is escaped."""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:.2f}" if 100 <= abs(cell) < 1e7 else f"{cell:.4g}"
        return escape(str(cell))

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells) + "</tr>"

    table = line("th", header) + "".join(line("td", row) for row in rows)
    remarks = "".join(f"<li>{escape(note)}</li>" for note in notes)
    return f"<p><b>{escape(answer)}</b></p><table>{table}</table><ul>{remarks}</ul>"
