"""The filter expressions of gtmktime. They are parsed into a tree of known operations."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError, about
from skycounts.core.units import QuantityLike, degrees
from skycounts.sky.sphere import Cone, unit_vectors

STANDARD_FILTER = "DATA_QUAL>0 && LAT_CONFIG==1"

Columns = Mapping[str, NDArray[Any]]
_Term = Callable[[Columns], Any]

_MAX_LENGTH = 500
# From CFITSIO's spelling to that of Python's parser. `~` binds as tightly as CFITSIO's `!`.
_SPELLING = {
    "&&": " and ", ".AND.": " and ", "||": " or ", ".OR.": " or ", "!": "~", ".NOT.": "~",
    ".EQ.": "==", ".NE.": "!=", ".GT.": ">", ".GE.": ">=", ".LT.": "<", ".LE.": "<=",
    "==": "==", "!=": "!=", "<=": "<=", ">=": ">=", "=<": "<=", "=>": ">=", "=": "==",
}  # fmt: skip
_SYMBOLS = re.compile("|".join(map(re.escape, sorted(_SPELLING, key=len, reverse=True))))
_TRUTHS = {"T": True, "F": False, "TRUE": True, "FALSE": False}


def _angsep(ra1: Floats, dec1: Floats, ra2: Floats, dec2: Floats) -> Floats:
    ra1, dec1, ra2, dec2 = np.broadcast_arrays(ra1, dec1, ra2, dec2)
    cosine = np.sum(unit_vectors(ra1, dec1) * unit_vectors(ra2, dec2), axis=0)
    return np.asarray(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {("ABS", 1): np.abs, ("ANGSEP", 4): _angsep}
_OF_NUMBERS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.USub: np.negative, ast.UAdd: np.positive,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip
_OF_TRUTHS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.And: lambda *values: reduce(np.logical_and, values),
    ast.Or: lambda *values: reduce(np.logical_or, values),
    ast.Invert: np.logical_not,
}


class Filter:
    """A condition on the rows of a spacecraft file, such as `DATA_QUAL>0 && LAT_CONFIG==1`.

    It may use columns, numbers, T and F, + - * /, comparisons, && || !, abs(x) and
    angsep(ra1, dec1, ra2, dec2). Nothing in the text is executed.

    Examples
    --------
    >>> Filter("abs(ROCK_ANGLE) < 52").passes({"ROCK_ANGLE": np.array([-50.0, 60.0])}).tolist()
    [True, False]
    """

    def __init__(self, text: str = STANDARD_FILTER) -> None:
        self.text = " ".join(text.split())
        self.columns: set[str] = set()
        if len(self.text) > _MAX_LENGTH:
            raise InputError(f"a filter is limited to {_MAX_LENGTH} characters.")
        with about(f"the filter '{self.text}'"):
            if odd := re.search(r"[^\w .()+\-*/<>=!&|,]", self.text, re.ASCII):
                raise InputError(f"the character {odd[0]!r} has no meaning in a filter.")
            spelled = _SYMBOLS.sub(lambda symbol: _SPELLING[symbol[0]], self.text.upper())
            try:
                self._term = self._parse(ast.parse(spelled.strip(), mode="eval").body)
            except (SyntaxError, RecursionError, OverflowError):
                raise InputError(f"cannot be read. Write it as in '{STANDARD_FILTER}'.") from None

    def with_roi_cut(self, cone: Cone, max_zenith: QuantityLike) -> "Filter":
        """Also require all of `cone` to be within `max_zenith`: gtmktime's roicut=yes."""
        apart = f"angsep(RA_ZENITH,DEC_ZENITH,{cone.ra:.12g},{cone.dec:.12g})"
        return Filter(f"({self.text}) && {apart} < {degrees(max_zenith) - cone.radius:.12g}")

    def passes(self, columns: Columns) -> Bools:
        """For columns of floats or booleans, by their upper-case names."""
        with about(f"the filter '{self.text}'"), np.errstate(all="ignore"):
            return _truth(self._term(columns))

    def _parse(self, node: ast.AST) -> _Term:
        match node:
            case ast.Constant(value=int() | float() as number):
                constant = float(number)
                return lambda columns: constant
            case ast.Name(id=name) if name in _TRUTHS:
                return lambda columns: _TRUTHS[name]
            case ast.Name(id=name):
                self.columns.add(name)
                return lambda columns: columns[name]
            case ast.BoolOp(op=op, values=operands):
                return self._apply(op, operands)
            case ast.UnaryOp(op=op, operand=operand):
                return self._apply(op, [operand])
            case (
                ast.BinOp(left=left, op=op, right=right)
                | ast.Compare(left=left, ops=[op], comparators=[right])
            ):
                return self._apply(op, [left, right])
            case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
                return self._apply((name, len(operands)), operands)
        raise _unsupported()

    def _apply(self, op: ast.AST | tuple[str, int], operands: list[ast.expr]) -> _Term:
        kind = _truth if type(op) in _OF_TRUTHS else _number
        if isinstance(op, tuple):
            function = _FUNCTIONS.get(op)
        else:
            function = (_OF_NUMBERS | _OF_TRUTHS).get(type(op))
        if function is None:
            raise _unsupported()
        terms = [self._parse(operand) for operand in operands]
        return lambda columns: function(*(kind(term(columns)) for term in terms))


def _number(value: Any) -> Any:
    return np.asarray(value, dtype=float)


def _truth(value: Any) -> Bools:
    if np.asarray(value).dtype != bool:
        raise InputError("a number stands where a condition is needed. Compare it, as in X>0.")
    return np.asarray(value)


def _unsupported() -> InputError:
    return InputError(
        "a filter may use only columns, numbers, T, F, + - * /, single comparisons, && || !, "
        "abs(x) and angsep(ra1, dec1, ra2, dec2)."
    )
