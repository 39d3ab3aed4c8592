"""Follow a tutorial as its reader would, with the test data in place of downloads."""

import gzip
import re
import shlex
from pathlib import Path

from shared_data import SHARED

from skycounts.core.data.datasets import data_sets

COPIES = {
    "inner-galaxy-573w": "data/inner-galaxy/573w",
    "inner-galaxy-413w": "data/inner-galaxy/413w",
    "example-field": "data/lat/km3-field",
    "4fgl": "data/lat/4fgl",
    "caldb": "data/lat/caldb",
    "isotropic": "data/lat/diffuse",
    "dwarfs": "data/dwarfs",
    "pppc": "data/spectra",
    "example-flare": "published/3c279-flare",
}
QUERY = "L25110610395696BB9F6356_"  # the data server's prefix, which the test data lack


def lay_out_downloads(root):
    """The public data sets as they would be downloaded, as far as the test data hold them."""
    for name, folder in COPIES.items():
        for file in data_sets()[name].files:
            source, target = SHARED / folder / file.removeprefix(QUERY), root / name / file
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.exists():
                target.symlink_to(source)
            elif (zipped := source.with_name(source.name + ".gz")).exists():
                target.write_bytes(gzip.decompress(zipped.read_bytes()))
    return root


def follow(page, cli):
    """Do each step of the text `page`. Yields each command's output, and what the page shows."""
    namespace = {}
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        first, _, rest = text.partition("\n")
        if kind == "yaml":
            Path(first.removeprefix("# ")).write_text(text)
        elif kind == "python":
            exec(text, namespace)
        else:
            run = cli(*shlex.split(first)[2:])
            assert run.exit_code == 0, run.output
            yield run.stdout, rest.strip()
