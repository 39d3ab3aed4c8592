"""`skycounts background`."""

from skycounts.cli.common import (
    ConfigFile,
    Out,
    Overwrite,
    Scheduler,
    Seed,
    Threads,
    friendly,
    run_folder,
    show,
)


def background(
    config: ConfigFile,
    out: Out = None,
    seed: Seed = None,
    workers: Threads = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Which background model describes this patch of sky, or the blank sky?"""
    with friendly(workers):
        from skycounts.commands.background.command import run_background
        from skycounts.commands.background.settings import BackgroundConfig

        settings = BackgroundConfig.read(config, seed)
        outcome = run_background(settings, run_folder(out, config.stem), overwrite, scheduler)
    show(outcome)
