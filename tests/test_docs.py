"""The manual is true: its tutorials run and print what they show, and its links lead somewhere."""

import gzip
import re
import runpy
from pathlib import Path

import pytest
from shared_data import SHARED, needs_data

from skycounts.core.data.datasets import data_sets
from skycounts.core.runs.results import checksum

ROOT = Path(__file__).resolve().parents[1]
COPIES = {
    "inner-galaxy-573w": "inner-galaxy/573w",
    "inner-galaxy-413w": "inner-galaxy/413w",
    "example-field": "lat/km3-field",
    "4fgl": "lat/4fgl",
    "caldb": "lat/caldb",
    "isotropic": "lat/diffuse",
    "dwarfs": "dwarfs",
    "pppc": "spectra",
}
NUMBER = r"\d+(?:\.\d+)?(?:e-?\d+)?"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """The public data sets as they would be downloaded, as far as the test data hold them."""
    root = tmp_path_factory.mktemp("downloads")
    for name, folder in COPIES.items():
        for part in data_sets()[name].files:
            source, target = SHARED / "data" / folder / part, root / name / part
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.exists():
                target.symlink_to(source)
            elif (zipped := source.with_name(source.name + ".gz")).exists():
                target.write_bytes(gzip.decompress(zipped.read_bytes()))
    return root


@needs_data
def test_pinned_checksums_are_those_of_the_real_files(downloads):
    for name in COPIES:
        held = {
            part: pin
            for part, pin in data_sets()[name].files.items()
            if (downloads / name / part).exists()
        }
        assert held
        for part, pin in held.items():
            path = downloads / name / part
            assert (checksum(path), path.stat().st_size) == pin


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize(
    "page", sorted(ROOT.glob("docs/tutorial-*.md")), ids=lambda page: page.stem
)
def test_tutorial(page, cli, downloads, monkeypatch):
    monkeypatch.setenv("SKYCOUNTS_DATA", str(downloads))
    monkeypatch.setattr(
        "skycounts.core.data.downloads.download", lambda *wanted: pytest.fail(f"{wanted}")
    )
    for kind, text in re.findall(
        r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    ):
        first, _, rest = text.partition("\n")
        if kind == "yaml":
            Path(first.removeprefix("# ")).write_text(text)
        elif kind == "python":
            exec(text, {})
        else:
            printed, shown = cli(*first.split()[2:]).output, rest.strip()
            assert re.sub(NUMBER, "N", printed).startswith(re.sub(NUMBER, "N", shown)), printed
            expected = [float(number) for number in re.findall(NUMBER, shown)]
            found = [float(number) for number in re.findall(NUMBER, printed)][: len(expected)]
            assert found == pytest.approx(expected, rel=0.3 if "p = " in shown else 0.05, abs=0)


def test_configuration_reference_is_current():
    module = runpy.run_path(str(ROOT / "docs/make_configuration.py"))
    assert module["PAGE"].read_text(encoding="utf-8") == module["render"]()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ]
                assert anchor in anchors, (page.name, target, anchor)
