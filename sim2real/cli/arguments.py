"""The commands and their flags."""

from argparse import ArgumentParser
from collections.abc import Callable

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
    record = command("record", "record target episodes as logs, for identify and reuse")
    identify = command("identify", "infer a study's parameters from recorded logs")
    compare = command("compare", "run methods side by side on one study and budget, or resume")
    for sub in (run, record, identify, compare):
        sub.add_argument("study", metavar="STUDY", help="a study file, or a name from `list`")
        sub.add_argument("--out", metavar="DIR", help="the run folder (default: under runs/)")
        sub.add_argument("--seed", metavar="N", type=int, help="replace the study's seed")

    compare.add_argument("--methods", metavar="A,B", required=True, help="names from `list`")
    compare.add_argument("--seeds", metavar="N", type=int, default=5, help="default: 5")

    robustness = command("robustness", "map a run's policy over one or two parameters")
    robustness.add_argument("folder", metavar="DIR")
    robustness.add_argument(
        "parameters", metavar="PARAMETER", nargs="+", help="a name, or NAME=LOW:HIGH"
    )
    robustness.add_argument("--points", metavar="N", type=int, default=21, help="per axis (21)")
    robustness.add_argument("--episodes", metavar="N", type=int, default=8, help="per cell (8)")
    robustness.add_argument(
        "--nominal", action="store_true", help="hold the rest nominal, not at the run's estimates"
    )
    robustness.add_argument("--out", metavar="FILE", help="draw it as a .png, .svg or .pdf")

    check = command("check", "find dead parameters and unstable ranges, and estimate the time")
    check.add_argument("study", metavar="STUDY", help="a study file, or a name from `list`")

    policies = "chirp (the default), one of the env's controllers, a run, or a policy's file"
    record.add_argument("--policy", metavar="P", default="chirp", help=policies)
    record.add_argument("--episodes", metavar="N", type=int, default=1, help="default: 1")
    share = "the chirp's share of the action's reach (default: 0.2)"
    record.add_argument("--amplitude", metavar="A", type=float, default=0.2, help=share)

    identify.add_argument(
        "logs", metavar="LOG", nargs="+", help="a log, a folder of logs, or a run"
    )
    identify.add_argument(
        "--validate",
        metavar="LOG",
        nargs="+",
        action="extend",
        default=[],
        help="logs to score the result on, which take no part in the fit",
    )
    identify.add_argument(
        "--calibrate", action="store_true", help="check the posterior's calibration too (SBC)"
    )

    replay = command("replay", "replay whole logs in the simulator, and score them")
    whose = "a study for its nominal values, or a run for its estimates"
    replay.add_argument("study", metavar="STUDY_OR_RUN", help=whose)
    replay.add_argument("logs", metavar="LOG", nargs="+", help="a log, a folder of logs, or a run")
    replay.add_argument("--out", metavar="DIR", help="write each log's simulated signals as CSV")

    logs = command("logs", "show what the reader makes of a log")
    logs.add_argument("file", metavar="FILE")
    logs.add_argument("--study", metavar="STUDY", help="apply this study's env and [logs] table")

    export = command("export", "write a run's policy as ONNX or C, or its episodes as CSV")
    export.add_argument("folder", metavar="DIR", help="a run, or a policy's file")
    export.add_argument("--format", choices=["onnx", "c", "csv"], required=True)
    export.add_argument("--out", metavar="FILE", required=True, help="for csv, a folder")
    export.add_argument(
        "--raw", action="store_true", help="take readings: build in the filter and the observation"
    )

    robot = command("check-robot", "nudge a study's robot, and report rate, latency and errors")
    serve = command("serve", "put a study's twin behind the quanser protocol, for rehearsal")
    for sub in (robot, serve):
        sub.add_argument("study", metavar="STUDY", help="a study file, or a name from `list`")
    share = "the nudge's share of each action's reach (default: 0.1)"
    robot.add_argument("--amplitude", metavar="A", type=float, default=0.1, help=share)
    _serving(serve.add_argument)

    status = command("status", "summarise a run, finished or not")
    status.add_argument("folder", metavar="DIR")

    report = command("report", "write a run's verdict and plots as one HTML file")
    report.add_argument("folder", metavar="DIR")
    report.add_argument("--out", metavar="FILE", help="default: DIR/report.html")

    evaluate = command("evaluate", "give a finished run's policy more target episodes")
    evaluate.add_argument("folder", metavar="DIR")
    evaluate.add_argument(
        "--episodes", metavar="N", type=int, help="default: as many as the verdict"
    )

    running = run, record, identify, compare, evaluate
    for sub in (*running, robustness, check, replay, logs, robot, serve):
        sub.add_argument(
            "--set",
            metavar="KEY=VALUE",
            action="append",
            default=[],
            help="override a key of the study, such as target.episodes=150 (repeatable)",
        )
    for sub in (run, record, compare, evaluate, robot):
        sub.add_argument("--yes", action="store_true", help="let a robot move without asking")

    command("list", "list the bundled envs, studies, methods, learners and targets")

    new = command("new", "make an env folder with a working study.toml")
    new.add_argument("folder", metavar="DIR")
    origin = new.add_mutually_exclusive_group()
    origin.add_argument(
        "--from", dest="source", metavar="ENV", default="pendulum", help="default: pendulum"
    )
    origin.add_argument("--mjcf", metavar="FILE", help="build it around this MJCF or URDF model")
    new.add_argument("--task", choices=["reach"], help="default: a placeholder for you to replace")
    new.add_argument(
        "--tip", metavar="NAME", help="the site or body that reaches (default: a guess)"
    )
    new.add_argument(
        "--base", choices=["fixed", "floating"], help="of a URDF (default: floating if it has legs)"
    )
    new.add_argument(
        "--servos", action="store_true", help="also for joints that a URDF commands by effort"
    )
    return root


def _serving(add: Callable[..., object]) -> None:
    add("--port", metavar="N", type=int, help="default: 9095; 0 takes any free one")
    add("--host", metavar="ADDRESS", help="where to listen (default: 127.0.0.1)")
    add("--rate", metavar="HZ", type=float, help="frames a second (default: the env's sensor rate)")
    add("--frame", metavar="N", type=int, help="send only the first N signals")
    add("--lock-step", action="store_true", help="one frame per command, as fast as they come")
    add("--stream", action="store_true", help="send frames without waiting for commands")
    add("--jitter", metavar="S", type=float, help="delay each frame by up to so many seconds")
    add("--fault", choices=["split", "join", "silent", "vanish", "nan", "freeze"], help="once")
    add("--after", metavar="S", type=float, help="seconds of frames before the fault (default: 0)")
    add("--seconds", metavar="S", type=float, help="end after so long (default: a day)")
    add("--seed", metavar="N", type=int, help="for the encoders' offsets and the noise")
