"""The `skycounts` program, and `python -m skycounts`."""

import gc

from skycounts.cli.app import app


def main() -> None:
    # The libraries make millions of lasting objects as they load. Searching them for cycles, again
    # and again and once more at exit, would take a fifth of a small job's time.
    gc.set_threshold(100_000)
    try:
        app(prog_name="skycounts")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
