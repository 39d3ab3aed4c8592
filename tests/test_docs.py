"""The manual is true: its tutorials run and print what they show, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from shared_data import needs_data
from tutorials import COPIES, follow

from skycounts.core.data.datasets import data_sets
from skycounts.core.runs.results import checksum

ROOT = Path(__file__).resolve().parents[1]
NUMBER = r"\d+(?:\.\d+)?(?:e-?\d+)?"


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
def test_tutorial(page, cli, offline):
    for printed, shown in follow(page.read_text(encoding="utf-8"), cli):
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


def test_every_public_package_has_a_reference_page():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    stubs = ROOT.glob("src/skycounts/**/__init__.pyi")
    packages = {".".join(stub.parent.relative_to(ROOT / "src").parts) for stub in stubs}
    assert set(re.findall(r"^::: (\S+)", pages, re.MULTILINE)) == packages
