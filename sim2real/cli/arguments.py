"""The commands and their flags."""

from argparse import ArgumentParser

from sim2real.version import __version__


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="sim2real",
        description="Get a policy trained in simulation to work on a real robot.",
        epilog="Try: sim2real run pendulum/bayrn",
    )
    root.add_argument("--version", action="version", version=f"sim2real {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        sub.add_argument(
            "--json", action="store_true", help="print one JSON object and nothing else"
        )
        return sub

    run = command("run", "run a study, or resume it")
    run.add_argument("study", metavar="STUDY", help="a study file, or a name from `sim2real list`")
    run.add_argument("--out", metavar="DIR", help="the run folder (default: under runs/)")
    run.add_argument("--seed", metavar="N", type=int, help="replace the study's seed")

    status = command("status", "summarise a run, finished or not")
    status.add_argument("folder", metavar="DIR")

    evaluate = command("evaluate", "give a finished run's policy more target episodes")
    evaluate.add_argument("folder", metavar="DIR")
    evaluate.add_argument(
        "--episodes", metavar="N", type=int, help="default: as many as the verdict"
    )

    for sub in (run, evaluate):
        sub.add_argument(
            "--set",
            metavar="KEY=VALUE",
            action="append",
            default=[],
            help="override a key of the study, such as target.episodes=150 (repeatable)",
        )
        sub.add_argument(
            "--yes", action="store_true", help="skip operator prompts (held-out has none)"
        )

    command("list", "list the bundled envs, studies, methods, learners and targets")

    new = command("new", "copy an env into a new folder, with a working study.toml")
    new.add_argument("folder", metavar="DIR")
    new.add_argument(
        "--from", dest="source", metavar="ENV", default="pendulum", help="default: pendulum"
    )
    return root
