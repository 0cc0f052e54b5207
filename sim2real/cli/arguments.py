"""The commands' flags. A command's description is the docstring of its function in `commands`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from sim2real.cli import commands
from sim2real.errors import InputError
from sim2real.version import __version__

_LOG = "a log, a bag, a LeRobot data set, a folder of these, or a run"
_SET = "override a key of the study with TOML or a bare string, as target.episodes=150 (repeatable)"

_SHARED: dict[str, Any] = {
    "--json": ("--json", "print the result or the error as one JSON object on stdout", {}),
    "study": ("study STUDY", "a study file, or a name from `list`", {}),
    "folder": ("folder DIR", "a run's folder", {}),
    "--out": ("--out DIR", "the run folder (default: under runs/, named after the study)", {}),
    "--seed": ("--seed N", "replace the study's seed", {"type": int}),
    "--set": ("--set KEY=VALUE", _SET, {"action": "append", "default": []}),
    "--yes": ("--yes", "let a robot move without asking", {}),
}
"""The arguments that several commands take, each as the usage, help and options of `_add`."""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Wrong arguments are bad input like any other."""
        self.print_usage(sys.stderr)
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parser() -> ArgumentParser:
    """The parser of the whole command line. It sets `handler` to the command's function."""
    root = _Parser(
        prog="sim2real",
        description="Get a policy trained in simulation to work on a real robot.",
        epilog="Try `sim2real run pendulum/bayrn`. The exit status is 0 when done or waiting; 2 "
        "for bad input, a file that cannot be written or a cluster that cannot be used; 3 for a "
        "fault of the target; and 130 after Ctrl-C, SIGTERM or an operator's abort.",
    )
    root.add_argument("--version", action="version", version=f"sim2real {__version__}")
    subparsers = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    command = partial(_command, subparsers)

    command("run", commands.run, "study --out --seed --set --yes")

    add = command("record", commands.record, "study --out --seed --set --yes")
    policies = "chirp (the default), designed, a controller of the env, a run, or a policy's file"
    add("--policy P", policies, default="chirp")
    add("--episodes N", "how many; a larger N continues the run", type=int, default=1)
    share = "the share of each action's reach (default: 0.2 for a chirp, up to 0.8 if designed)"
    add("--amplitude A", share, type=float)

    add = command("identify", commands.identify, "study --out --seed --set")
    add("logs LOG", f"{_LOG}, of up to 10,000 files each", nargs="+")
    held_back = "logs to score the result on, which take no part in the fit"
    add("--validate LOG", held_back, nargs="+", action="extend", default=[])
    add("--split SHARE", "hold back this share of each log's end to validate on", type=float)
    add("--calibrate", "check the posterior's calibration too (SBC), on 200 further simulations")

    add = command("compare", commands.compare, "study --out --seed --set --yes")
    add("--methods A,B", "names from `list`, or the study's own methods", required=True)
    add("--seeds N", "how many, from the study's seed up; at most 1,000", type=int, default=5)

    add = command("robustness", commands.robustness, "folder --set")
    axis = "one of the study's by name, or any of the env's as NAME=LOW:HIGH; one or two"
    add("parameters PARAMETER", axis, nargs="+")
    add("--points N", "values along each axis, at most 201", type=int, default=21)
    add("--episodes N", "simulated episodes in each cell, at most 1,000", type=int, default=8)
    add("--nominal", "hold the other parameters nominal, not at the run's estimates")
    add("--out FILE", "draw it as a .png, .svg or .pdf")

    command("check", commands.check, "study --set")

    add = command("replay", commands.replay, "--set")
    add("study STUDY_OR_RUN", "a study for its nominal values, or a run for its estimates")
    add("logs LOG", _LOG, nargs="+")
    add("--out DIR", "write each log's simulated signals as DIR/<the log's stem>.csv")

    add = command("logs", commands.logs, "--set")
    add("file FILE", "a log, a ROS bag or a LeRobot data set")
    add("--study STUDY", "read it for this study's env, and print a ready [logs] table")

    add = command("export", commands.export)
    add("folder DIR", "a run, or a policy's file")
    formats = "the policy as onnx or c, the parameters as mjcf or distribution, episodes as csv"
    add("--format", formats, choices=["onnx", "c", "mjcf", "distribution", "csv"], required=True)
    add("--out FILE", "the file to write, or for csv a folder", required=True)
    add("--raw", "take readings: build in the velocity filter and the observation")

    add = command("check-robot", commands.check_robot, "study --set --yes")
    add("--amplitude A", "the nudge's share of each action's reach", type=float, default=0.1)

    _serve_flags(command("serve", commands.serve, "study --set"))
    command("status", commands.status, "folder")

    add = command("report", commands.report, "folder")
    add("--out FILE", "the .html file to write (default: DIR/report.html)")

    add = command("evaluate", commands.evaluate, "folder --set --yes")
    add("--episodes N", "how many to add (default: as many as the verdict)", type=int)

    add = command("deploy", commands.deploy, "folder --set --yes")
    add("--study STUDY", "take the robot and its limits from this study (default: the run's copy)")
    given = "a goal or another input of the env (repeatable; default: the middle of its range)"
    add("--input NAME=VALUE", given, action="append", default=[])
    add("--seconds S", "stop after so long, at most a day", type=float, default=86_400)
    add("--out DIR", "a new folder for the logs (default: DIR/deployments/<n>)")

    command("list", commands.list_bundled)
    _new_flags(command("new", commands.new))
    return root


def _serve_flags(add: Callable[..., None]) -> None:
    add("--port N", "the TCP port for quanser; 0 takes any free one (default: 9095)", type=int)
    add("--host ADDRESS", "where to listen (default: 127.0.0.1)")
    add("--rate HZ", "frames a second (default: the env's sensor rate)", type=float)
    add("--frame N", "send only the first N signals (default: all)", type=int)
    add("--lock-step", "one frame per command, at once; the client needs check_rate = false")
    add("--stream", "send frames in real time, without waiting for commands")
    add("--jitter S", "delay each frame by up to so many seconds (default: 0)", type=float)
    faults = "split", "join", "silent", "vanish", "nan", "freeze"
    fault = "until that client leaves, misbehave so; lerobot and ros2 have only some of these"
    add("--fault", fault, choices=[*faults, "slip", "stray", "spike", "swap"])
    add("--after S", "seconds of frames before the fault (default: 0)", type=float)
    add("--seconds S", "end after so long (default: a day)", type=float)
    add("--seed N", "for the encoders' offsets and the noise (default: the study's)", type=int)


def _new_flags(add: "partial[None]") -> None:
    add("folder DIR", "the folder to make, which must be new or empty")
    origin = partial(_add, add.args[0].add_mutually_exclusive_group())
    origin("--from ENV", "the env to copy (default: pendulum)", dest="source", default="pendulum")
    origin("--mjcf FILE", "build it around this MJCF or URDF model")
    task = "the model's task (default: a placeholder for you to replace)"
    add("--task", task, choices=["reach", "walk"])
    add("--tip NAME", "the site, or else the body or link, that reaches (default: a guess)")
    base = "of a URDF (default: floating if it has a floating joint or legs, but fixed to reach)"
    add("--base", base, choices=["fixed", "floating"])
    add("--servos", "put servos also on joints that a URDF commands by effort; reach implies it")


def _command(
    subparsers: Any, name: str, handler: Callable[[Namespace], commands.Result], shared: str = ""
) -> "partial[None]":
    """Declare a command with the `shared` arguments. It returns `_add` for the command's own."""
    doc = handler.__doc__ or ""
    purpose, description = doc.partition("\n")[0], " ".join(doc.split())
    sub = subparsers.add_parser(name, help=purpose, description=description, allow_abbrev=False)
    sub.set_defaults(handler=handler, seed=None)
    for key in ["--json", *shared.split()]:
        usage, help, options = _SHARED[key]
        _add(sub, usage, help, **options)
    return partial(_add, sub)


def _add(command: Any, usage: str, help: str, **options: Any) -> None:
    """Add an argument. `usage` is its name and metavar. A bare name without options is a switch."""
    name, _, metavar = usage.partition(" ")
    if isinstance(options.get("default"), int | float):
        help += " (default: %(default)s)"
    if metavar:
        options["metavar"] = metavar
    command.add_argument(name, help=help, **(options or {"action": "store_true"}))
