"""Set up `.venv` beside this file, then run a task in it. Needs only Python 3.11 or later.

python3 run.py test [PYTEST ARGUMENTS]    the tests
python3 run.py lowest [PYTEST ARGUMENTS]  the demo and quick tests, on the oldest libraries allowed
python3 run.py lint                       ruff, mypy and the import-layer check
python3 run.py docs                       the manual, as a site in site/
python3 run.py bench [NAME ...]           the benchmarks
python3 run.py demo                       or any other skycounts command
"""

import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROJECT = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
DEVELOPER_TASKS = {
    "test": [["pytest"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    "docs": [["mkdocs", "build"]],
    "bench": [["python", "-m", "benchmarks"]],
}


def install(folder: str, extras: str, *pins: str) -> Path:
    """Install the package, unless this very `pyproject.toml` has been. Returns the programs."""
    programs = ROOT / folder / ("Scripts" if os.name == "nt" else "bin")
    stamp = ROOT / folder / f"installed{extras}.toml"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == PROJECT:
        return programs
    print(f"Installing skycounts{extras} into {ROOT / folder}", flush=True)
    if not (programs / "python").exists():
        venv.create(ROOT / folder)
    subprocess.run([programs / "python", "-m", "ensurepip"], stdout=subprocess.DEVNULL, check=True)
    pip = [programs / "python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}"]
    subprocess.run([*pip, *pins], cwd=ROOT, check=True)
    stamp.write_text(PROJECT, encoding="utf-8")
    return programs


def lowest_versions() -> list[str]:
    """Each lower bound of the package and of its users' extras, as an exact version."""
    project = tomllib.loads(PROJECT)["project"]
    extras = [needs for name, needs in project["optional-dependencies"].items() if name != "dev"]
    needs = [need for group in [project["dependencies"], *extras] for need in group]
    return [f"{m[1]}=={m[2]}" for need in needs if (m := re.match(r"(.+?)>=([\d.]+)", need))]


def main(task: str = "--help", *arguments: str) -> None:
    if task in DEVELOPER_TASKS:
        programs = install(".venv", "[dev]")
        for program, *options in DEVELOPER_TASKS[task]:
            subprocess.run([programs / program, *options, *arguments], cwd=ROOT, check=True)
    elif task == "lowest":
        programs = install(".venv-lowest", "[test]", *lowest_versions())
        # Old libraries warn of each other's deprecations, which is no fault of ours.
        ignored = ["-Wignore::DeprecationWarning", "-Wignore::PendingDeprecationWarning"]
        tests = [programs / "pytest", "-m", "not slow", *ignored]
        demo = [programs / "skycounts", "demo", "--overwrite", "--out", programs.parent / "demo"]
        caches = os.environ | {"NUMBA_CACHE_DIR": str(programs.parent / "kernels")}
        for command in demo, [*tests, *arguments]:
            subprocess.run(command, cwd=ROOT, env=caches, check=True)
    else:
        subprocess.run([install(".venv", "") / "skycounts", task, *arguments], check=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
