"""The commands. Each returns its result twice: as data for `--json`, and as text.

Their docstrings are their help. Imports are made late, so that `--help` loads no library.
"""

import shlex
from argparse import Namespace
from collections.abc import Mapping
from typing import Any, TypeAlias

import sim2real
from sim2real.cli import text

Result: TypeAlias = tuple[Mapping[str, Any], str]


def run(args: Namespace) -> Result:
    """Run a study, or resume it.

    By default the run goes in runs/<folder>-<file>-seed<N>. The same command again resumes it,
    and with a higher target.episodes it continues a finished run.
    """
    return _summary(_study(args).run(args.out, yes=args.yes))


def record(args: Namespace) -> Result:
    """Record target episodes as logs, for identify and reuse.

    They are kept as a run, and as DIR/episode-<k>.csv. The chirp sweeps from a tenth of the
    control rate down to six cycles an episode. A designed motion says most about the study's
    parameters while keeping its limits, and is drawn in DIR/design.png before anything moves. A log
    that you have edited is kept.
    """
    settings = args.policy, args.episodes, args.out
    return _summary(_study(args).record(*settings, amplitude=args.amplitude, yes=args.yes))


def identify(args: Namespace) -> Result:
    """Infer a study's parameters from recorded logs.

    It uses the study's method if that is npdr, bayessim or point-estimate, and npdr otherwise.
    The same command resumes, also with other validation logs or another `misfit`.
    """
    options = {"calibrate": args.calibrate, "split": args.split}
    return _summary(_study(args).identify(args.logs, args.validate, args.out, **options))


def compare(args: Namespace) -> Result:
    """Run methods side by side on one study and budget, or resume.

    The budget is that of each run. The folder gets an ordinary run for each method and seed, as
    <method>-seed<N>, and the plot comparison.png. You may add methods and seeds later, or raise
    the budget.
    """
    from sim2real.analysis.style import save

    study = _study(args, {"method.name": "nominal"})  # the file's own need not suit the budget
    done = study.compare(args.methods, args.seeds, args.out, yes=args.yes)
    if done.summary["state"] == "finished":
        save(sim2real.plots.comparison(done), done.folder / "comparison.png")
    return _summary(done)


def robustness(args: Namespace) -> Result:
    """Map a run's policy over one or two parameters.

    It simulates the policy on a grid, and spends no target episode. Every cell meets the same
    starts and goals, and an episode that diverges counts as the worst on the map.
    """
    from sim2real.analysis.style import picture_file, save
    from sim2real.study.study import simulation_only

    if args.out:
        picture_file(args.out)
    source, axes = sim2real.open_run(args.folder), dict(map(_axis, args.parameters))
    study = simulation_only(source, _overrides(args))
    rest: dict[str, float] | None = {} if args.nominal else None
    found = study.robustness(source, axes, points=args.points, episodes=args.episodes, others=rest)
    if args.out:
        save(sim2real.plots.robustness(found), args.out)
    return found.summary, text.robustness(found.summary)


def check(args: Namespace) -> Result:
    """Find dead parameters and unstable ranges, and estimate the time.

    It also says which engine will simulate, and how many target episodes the study takes.
    """
    found = _study(args).check()
    return found, text.check(found)


def replay(args: Namespace) -> Result:
    """Replay whole logs in the simulator, and score them.

    It starts at each log's first rows and applies its commands to the end, with no restart. The
    scores are the mean absolute and the RMS error of the measured positions.
    """
    from sim2real.base.storage import expanded
    from sim2real.runs.folder import MANIFEST
    from sim2real.study.study import simulation_only

    source = sim2real.open_run(args.study) if (expanded(args.study) / MANIFEST).is_file() else None
    study = simulation_only(source, _overrides(args)) if source else _study(args)
    found = study.replay(args.logs, source, args.out)
    return found, text.replay(found)


def logs(args: Namespace) -> Result:
    """Show what the reader makes of a log.

    That is its rows, rate, columns and header, and what had to be repaired.
    """
    from sim2real.study.sources import inspect_log

    if args.study:
        study = _study(args)
        found = inspect_log(args.file, study.logs, study.env)
    else:
        found = inspect_log(args.file, _overrides(args))
    return found, text.log(args.file, found)


def export(args: Namespace) -> Result:
    """Write a run's policy, model, distribution or episodes.

    mjcf is the env's own model with the estimate written in, and distribution is JSON with samples
    for other trainers. An earlier export is replaced, and any other file in its place is refused.
    """
    from sim2real.analysis.export import export_episodes
    from sim2real.errors import require

    if args.format in ("mjcf", "distribution"):
        require(not args.raw, "--raw is for a policy. Leave it out, or use --format onnx or c.")
    if args.format == "mjcf":
        model = sim2real.export_model(args.folder, args.out)
        return model, text.export_model(model)
    if args.format == "distribution":
        content = sim2real.export_distribution(args.folder, args.out)
        brief = {key: value for key, value in content.items() if not key.endswith("samples")}
        return {"file": args.out} | brief, text.export_distribution(args.out, content)
    if args.format != "csv":
        found = sim2real.export_policy(args.folder, args.format, args.out, raw=args.raw)
        return found, text.export(found)
    files = [str(file) for file in export_episodes(sim2real.open_run(args.folder), args.out)]
    return {"files": files}, f"Wrote {len(files)} episodes to {args.out}."


def check_robot(args: Namespace) -> Result:
    """Nudge a study's robot, and report rate, latency and errors.

    The exit status is 3 if the adapter breaks its contract.
    """
    found = _study(args).check_robot(args.amplitude, yes=args.yes)
    return found, text.robot(found)


def serve(args: Namespace) -> Result:
    """Put a study's twin behind its robot's protocol, for rehearsal.

    That is a serial port for the target lerobot, topics for ros2, and otherwise Quanser's bridge.
    It prints the largest and the last command of each client. Like the robots that it stands for,
    it has no watchdog and no authentication.
    """
    from sim2real.targets import HeldOut
    from sim2real.targets.serving import Serving

    given = {k: x for k, x in vars(args).items() if k in Serving.model_fields and x is not None}
    found = _study(args, target=HeldOut()).serve(**given)  # the file's own may lack its address
    return found, f"Served {len(found['clients'])} clients."


def status(args: Namespace) -> Result:
    """Summarise a run, finished or not."""
    return _summary(sim2real.open_run(args.folder))


def report(args: Namespace) -> Result:
    """Write a run's verdict and plots as one HTML file.

    It takes a run of any command, finished or not. The page has no script and loads nothing. An
    earlier report is replaced, and any other file is refused.
    """
    file = sim2real.write_report(args.folder, args.out)
    return {"report": str(file)}, f"Wrote {file}."


def evaluate(args: Namespace) -> Result:
    """Give a finished run's policy more target episodes.

    They are kept in the run. The JSON reports them as `policy` and `returns`, and together with
    the verdict's and earlier ones as `pooled`.
    """
    source = sim2real.open_run(args.folder)
    study = sim2real.Study.of(source, _overrides(args), guard=True)
    found = study.evaluate(source, args.episodes, yes=args.yes)
    return found, text.evaluation(found)


def deploy(args: Namespace) -> Result:
    """Run a finished run's policy on the robot until Ctrl-C.

    The guards of an episode hold, and every step is logged in a folder that identify reads. The
    exit status is 3 if a state limit or the task's failure has stopped it.
    """
    source = sim2real.open_run(args.folder)
    study = _study(args) if args.study else sim2real.Study.of(source, _overrides(args), guard=True)
    found = study.deploy(
        source, dict(map(_input, args.input)), args.seconds, args.out, yes=args.yes
    )
    lines = [f"The policy ran for {found['seconds']:,.1f} s.", *found["errors"]]
    if found["files"]:
        lines.append(f"Its log is in {found['folder']}, which `sim2real identify` takes.")
    return found, "\n".join(lines)


def list_bundled(args: Namespace) -> Result:
    """List the bundled envs, studies, methods, learners and targets."""
    from sim2real.study.components import catalogue

    groups = catalogue()
    return groups, "\n\n".join(text.titled(kind, rows.items()) for kind, rows in groups.items())


def new(args: Namespace) -> Result:
    """Make an env folder with a working study.toml.

    It copies an env, or writes one around a model. If it fails, it leaves no folder.
    """
    options = {key: vars(args)[key] for key in ("mjcf", "task", "tip", "base", "servos")}
    study = sim2real.new_env(args.folder, args.source, **options)
    env = study.with_name("env.py")
    first = f"The task is in {env}. Next" if args.task else f"Edit {env}, then"
    advice = f"{first}: sim2real run {shlex.quote(str(study))}"
    result: dict[str, Any] = {"folder": str(study.parent), "study": str(study)}
    if args.mjcf:
        result["parameters"] = dict(sim2real.load_env(study.parent).nominal)
        found = study.with_name("parameters.txt").read_text("utf-8")
        notes = study.with_name("assumptions.txt")
        result["assumptions"] = notes.read_text("utf-8").splitlines() if notes.exists() else []
        if lines := "".join(f"- {line}\n" for line in result["assumptions"]):
            advice = f"Assumed:\n{lines}\n{advice}"
        if not args.task:
            advice = f"The model's parameters, named like body.<name>.mass:\n{found}\n{advice}"
    return result, advice


def _input(argument: str) -> tuple[str, float]:
    name, _, value = argument.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise sim2real.InputError(
            f"write an input as NAME=NUMBER, such as goal_x=0.2, not {argument!r}."
        ) from None


def _axis(argument: str) -> tuple[str, list[float] | None]:
    """A parameter's name, and the ends of its range if they are given."""
    name, equals, ends = argument.partition("=")
    try:
        return name, [float(end) for end in ends.split(":")] if equals else None
    except ValueError:
        raise sim2real.InputError(
            f"write a range as NAME=LOW:HIGH, such as mass=0.5:2, not {argument!r}."
        ) from None


def _study(args: Namespace, forced: Mapping[str, str] = {}, **objects: Any) -> "sim2real.Study":
    """The study with `--set` and `--seed` applied, and the command's own `forced` keys."""
    seed = {} if args.seed is None else {"seed": args.seed}
    return sim2real.Study.load(
        args.study, {**_overrides(args), **forced, **seed}, guard=True, **objects
    )


def _overrides(args: Namespace) -> dict[str, Any]:
    from sim2real.study.file import parse_override

    return dict(map(parse_override, args.set))


def _summary(source: "sim2real.Run") -> Result:
    summary = source.summary
    return summary, text.summary(summary, source.units)
