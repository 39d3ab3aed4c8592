"""Progress bars. The library is silent unless a caller, such as the command line, asks for them."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 10.0, 300.0  # between lines: a third of the time so far, within these bounds
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show all work inside this block on standard error: as bars, or in a log as lines."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as display:
        token, ended = _display.set(display), threading.Event()
        if not console.is_terminal:
            threading.Thread(target=_print_lines, args=(display, ended), daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            _display.reset(token)


def _print_lines(display: "Progress", ended: threading.Event) -> None:
    start, (least, most) = time.monotonic(), _QUIET_SECONDS
    while not ended.wait(min(max((time.monotonic() - start) / 3, least), most)):
        states = [
            task.description + (f": {task.percentage:.0f}%" if task.total else "")
            for task in display.tasks
        ]
        elapsed = timedelta(seconds=round(time.monotonic() - start))
        print(f"[{elapsed}] {'; '.join(states) or 'Working'}", file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar for the work inside this block. Yields a function that advances it by an amount."""
    display = _display.get()
    if display is None:
        yield lambda amount: None
        return
    task = display.add_task(description, total=total)
    try:
        yield lambda amount: display.advance(task, amount)
    finally:
        display.remove_task(task)
