"""`skycounts background`."""

from skycounts.cli import common


def background(
    config: common.ConfigFile,
    out: common.Out = None,
    seed: common.Seed = None,
    workers: common.Threads = None,
    scheduler: common.Scheduler = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Which background model describes this patch of sky, or the blank sky?"""
    with common.friendly(workers):
        from skycounts.commands.background.command import run_background
        from skycounts.commands.background.settings import BackgroundConfig

        settings = BackgroundConfig.read(config, seed)
        folder = common.run_folder(out, config.stem)
        outcome = run_background(settings, folder, overwrite, scheduler)
    common.show(outcome)
