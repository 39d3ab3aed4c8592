"""The self-contained HTML page of a run."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skycounts.core.display import number as number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    name: str  # for the image's file: our own words, never the user's
    figure: "Figure | bytes"  # or its PNG image, which is how it travels from a worker
    caption: str

    @cached_property
    def png(self) -> bytes:
        if isinstance(self.figure, bytes):
            return self.figure
        image = io.BytesIO()
        with warnings.catch_warnings():
            # A name in a script that the font lacks shows as boxes here, and whole in text.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            self.figure.savefig(image, format="png", pil_kwargs={"compress_level": 3})
        return image.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        return Plot, (self.name, self.png, self.caption)


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | TextTable | Plot]  # text is a paragraph


@dataclass(frozen=True)
class Report:
    """A page that opens with its answer. All text is escaped when it is drawn."""

    title: str
    answer: str
    sections: Sequence[Section]
    notes: Sequence[str] = ()  # what must be read along with the answer
    simulated: bool = False

    def render(self, run: Mapping[str, Any]) -> tuple[str, dict[str, bytes]]:
        """The page, and its figures as PNG images by file name."""
        import jinja2

        images: dict[str, bytes] = {}

        def embed(plot: Plot) -> str:
            images[f"{len(images) + 1:02}-{plot.name}.png"] = plot.png
            return "data:image/png;base64," + base64.b64encode(plot.png).decode()

        source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        return page.render(report=self, run=run, embed=embed), images
