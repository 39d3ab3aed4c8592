"""The configuration of `skycounts paper flux-pdf`, and of its scan in `calibrate`."""

from typing import Annotated, Any

from pydantic import Field

from skycounts.commands.settings.base import Config, InputFile, OneOrMore, Settings

Positive = Annotated[float, Field(gt=0)]


class DiffusePart(Settings):
    """A bare path is short for `{file: path}`."""

    file: InputFile
    """A HEALPix map (Galactic RING, unless it says otherwise), a map cube, or GALPROP output."""
    weight: Positive = 1.0

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        return content if isinstance(content, dict | cls) else {"file": content}


class PaperSettings(Settings):
    diffuse: OneOrMore[DiffusePart] = []
    """The parts of the diffuse background, which are summed. Default: an analytic stand-in."""
    diffuse_exposure: InputFile | None = None
    """The exposure to divide out of HEALPix maps that are in counts."""
    background_level: Positive = 6.6
    """The diffuse background is scaled to this mean count in the region's pixels."""
    luminosity_cutoffs: Annotated[OneOrMore[Positive], Field(min_length=1)] = [
        cutoff * 1e36 for cutoff in (0.75, 1, 2, 3, 4, 5, 6, 8, 10, 20)
    ]
    """L_max, in photons / s."""
    min_luminosity: Positive = 2e33


class PaperConfig(PaperSettings, Config):
    pass
