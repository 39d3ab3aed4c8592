"""`skycounts init`: a commented starter configuration. Each file in `starters/` is one kind."""

from pathlib import Path

from skycounts.core.errors import OutputError, unknown

_STARTERS = Path(__file__).with_name("starters")


def kinds() -> list[str]:
    return sorted(file.stem for file in _STARTERS.glob("*.yaml"))


def write_starter(kind: str, path: Path, overwrite: bool = False) -> None:
    if kind not in kinds():
        raise unknown("kind", kind, kinds())
    try:
        with path.open("wb" if overwrite else "xb") as file:
            file.write((_STARTERS / f"{kind}.yaml").read_bytes())
    except FileExistsError:
        raise OutputError(
            f"{path} exists. Choose another --out, or replace it with --overwrite."
        ) from None
