"""Set up `.venv` beside this file, then run a task in it. Needs only Python 3.11 or later.

python3 run.py test [PYTEST ARGUMENTS]    the tests
python3 run.py lint                       ruff, mypy and the import-layer check
python3 run.py bench [NAME ...]           the benchmarks
python3 run.py demo                       or any other skycounts command
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    """Install the package, unless this very `pyproject.toml` has been installed already."""
    stamp = VENV / f"installed{extras}.toml"
    project = (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing skycounts{extras} into {VENV}", flush=True)
    if not (BIN / "python").exists():
        venv.create(VENV)
    subprocess.run([BIN / "python", "-m", "ensurepip"], stdout=subprocess.DEVNULL, check=True)
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}"]
    subprocess.run(pip, cwd=ROOT, check=True)
    stamp.write_bytes(project)


def main(task: str = "--help", *arguments: str) -> None:
    developer_tasks = {
        "test": [["pytest"]],
        "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
        "bench": [["python", "-m", "benchmarks"]],
    }
    if task in developer_tasks:
        install("[dev]")
        for program, *options in developer_tasks[task]:
            subprocess.run([BIN / program, *options, *arguments], cwd=ROOT, check=True)
    else:
        install("")
        subprocess.run([BIN / "skycounts", task, *arguments], check=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
