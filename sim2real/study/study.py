"""`Study`, the public face of every command. Each command's body has a file of its own."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sim2real.base import display
from sim2real.base.storage import expanded
from sim2real.errors import located
from sim2real.learners import CMA, Learner
from sim2real.methods import Method, Nominal, Prior
from sim2real.policies import Parametric, Policy
from sim2real.runs import Run, open_run
from sim2real.runs.damage import PRIOR_FILE
from sim2real.runs.folder import PROGRESS
from sim2real.simulators.robustness import RobustnessMap, robustness_map
from sim2real.study import comparison, hardware, identify, preflight, record, replay, running
from sim2real.study.deploy import DAY, Deployment, Inputs, deploy
from sim2real.study.engine import engine_for
from sim2real.study.evaluate import Evaluation, evaluate_policy, evaluate_run
from sim2real.study.file import find_study, merge, read_study
from sim2real.study.ranges import read_axes
from sim2real.study.replay import ReplayResult
from sim2real.study.resolved import ResolvedStudy
from sim2real.study.sources import Source
from sim2real.targets import Adapter, HeldOut, Target
from sim2real.targets.robot.checker import RobotCheck
from sim2real.targets.serving import ServeResult


class Study:
    """An env, its uncertain parameters, a method, a learner and a target.

    All that can be checked without an episode is checked when a study is made.

    Args:
        table: The content of a study file. Keys may be dotted.
        base: The folder that the table's paths start from.
        name: The start of the default names of its run folders.
        method: An object that replaces the method that the table names.
        learner: The same for the learner.
        target: The same for the target. It may be a robot's adapter.
        guard: Run an adapter class of the table's in a guard's process, as the command line does,
            unless `safety.guard` says otherwise. The attribute `target` then drives no robot.

    Attributes:
        name: As given.
        seed: The seed that decides every draw.
        budget: The most target episodes that the search may spend.
        logs: The table `[logs]`.
        env: The `Env`, with its twin.
        space: The uncertain parameters, as a `Space`.
        prior: A distribution over `space`: uniform, or the samples of the key `prior`.
        method: The method, as an object.
        learner: The learner, as an object.
        target: The target, as an object.

    Raises:
        InputError: If anything is wrong. The message names the key and the remedy.
    """

    def __init__(
        self,
        table: Mapping[str, Any],
        base: str | Path = ".",
        *,
        name: str = "study",
        method: Method | None = None,
        learner: Learner | None = None,
        target: Target | Adapter | None = None,
        guard: bool = False,
    ) -> None:
        given = {"method": method, "learner": learner, "target": target}
        self._resolved = study = ResolvedStudy(table, Path(base).resolve(), given, guard=guard)
        self.name, self.seed = name, study.file.seed
        self.budget, self.logs = study.file.target.episodes, study.file.logs
        self.env, self.space, self.prior = study.env, study.space, study.prior
        self.method, self.learner, self.target = study.method, study.learner, study.target

    @classmethod
    def load(
        cls, study: str | Path, overrides: Mapping[str, Any] | None = None, **objects: Any
    ) -> Study:
        """Read a study file.

        Args:
            study: A file, a folder with a `study.toml`, or a name from `sim2real list`.
            overrides: Values by dotted key, such as `{"target.episodes": 20}`.
            **objects: A `method`, `learner`, `target` or `guard`, as for the constructor.

        Raises:
            InputError: If there is no such file, or anything in it is wrong.
        """
        file = find_study(study)
        table, folder = read_study(file), file.resolve().parent
        with located(str(study)):
            table = merge(table, overrides or {})
            return cls(table, folder, name=f"{folder.name}-{file.stem}", **objects)

    @classmethod
    def of(cls, run: Run, overrides: Mapping[str, Any] | None = None, **objects: Any) -> Study:
        """Load the study that a run keeps a copy of.

        Args:
            run: The run. Its env must be where it was, or have moved along with it.
            overrides: Values by dotted key.
            **objects: A `method`, `learner`, `target` or `guard`, as for the constructor.

        Raises:
            InputError: If the env or a class of the user's cannot be found.
        """
        manifest = run.provenance
        base = Path(manifest["base"])
        if not base.is_dir():
            base = run.folder / manifest["base_from_run"]
        kept = {"prior": run.folder / PRIOR_FILE} if (run.folder / PRIOR_FILE).exists() else {}
        with located(f"the study of {run.folder}"):
            return cls(merge(manifest["study"], {**kept, **(overrides or {})}), base, **objects)

    def __repr__(self) -> str:
        method = self._resolved.parts["method"].name
        return f"<Study {self.name}: {method} on {', '.join(self.space.names)}>"

    def _repr_html_(self) -> str:
        study, nominal = self._resolved, self.env.parameter
        rows = [
            (r.name, nominal(r.name).nominal, display.span(r.low, r.high), r.scale, r.unit)
            for r in self.space
        ]
        return display.card(
            f"Study {self.name}",
            study.file.description,
            ", ".join(f"{role} {part.name}" for role, part in study.parts.items()),
            f"env {study.file.env}, seed {self.seed}, {self.budget} target episodes and "
            f"{study.verdict_episodes} for the verdict",
            study.inferred_prior and f"The prior comes from {study.file.prior}.",
            display.table(["Parameter", "nominal", "range", "scale", "unit"], rows),
        )

    def run(
        self, folder: str | Path | None = None, *, progress: bool = True, yes: bool = False
    ) -> Run:
        """Run the method and the verdict on its answer, or resume them.

        Args:
            folder: The run's folder, by default `runs/<name>-seed<seed>`.
            progress: Whether to show a progress bar.
            yes: Let a robot move without a question to its operator.

        Returns:
            The run. Its state is "waiting" if the `manual` target needs episodes first.

        Raises:
            InputError: If the folder is in use, or holds anything but a run of this study.
            TargetFault: If the target fails. Finished steps are kept, and the same call resumes.
        """
        running.run(self._resolved, folder := self._folder(folder), progress, yes)
        return open_run(folder)

    def compare(
        self,
        methods: Sequence[str],
        seeds: int = 5,
        folder: str | Path | None = None,
        *,
        progress: bool = True,
        yes: bool = False,
    ) -> Run:
        """Run or resume each method on several seeds, each with the whole budget and no baseline.

        A run that fails is left out of its method's mean, and is tried again the next time.

        Args:
            methods: Their names. Their options come from the tables `[method.<name>]`.
            seeds: How many, counted up from the study's own. At most 1,000.
            folder: By default `runs/<name>-compare-seed<seed>`. It gets an ordinary run
                `<method>-seed<N>` for each pair.
            progress: Whether to print a line for each run that ends.
            yes: Let a robot move without a question to its operator.

        Returns:
            The comparison. In its summary, `methods.<name>` has the `mean` of the seeds' verdicts,
                `low` and `high` of its 95% t-interval, the mean `target_episodes`,
                `verdict_episodes`, `simulated_steps` and `seconds`, how many runs `failed`, and
                under `seeds` each one's `seed`, `run`, `return`, `successes`, costs and `error`.

        Raises:
            InputError: If a method is unknown, the folder holds another study, or all runs fail.
            TargetFault: If the target fails.
        """
        folder = self._folder(folder, "compare")
        comparison.compare(self._resolved, methods, seeds, folder, progress, yes)
        return open_run(folder)

    def check(self) -> preflight.StudyCheck:
        """Probe the simulator before a run. It spends no target episode, and stores nothing.

        Returns:
            Under `parameters`, each one's `effect` on the signals; how many `corners` of the ranges
                were `tried` and `diverged`; an `estimate` of the `seconds` of computing and of the
                target's episodes; the `engine`; and `warnings`.

        Raises:
            InputError: If the env's reward or observation is NaN on the nominal robot, or `prior`
                or `target.reuse` names nothing.
        """
        return preflight.check(self._resolved)

    def robustness(
        self,
        policy: Policy | Run,
        parameters: Sequence[str] | Mapping[str, Sequence[float] | None],
        *,
        points: int = 21,
        episodes: int = 8,
        others: Mapping[str, float] | None = None,
    ) -> RobustnessMap:
        """Simulate a policy on a grid over one or two parameters. It spends no target episode.

        Args:
            policy: A policy, or a run for its answer.
            parameters: Their names, which take their ranges and scales from the study. A mapping
                may give `(low, high)` for any parameter of the env, or None for the study's range.
            points: Along each axis, at most 201.
            episodes: In each cell, at most 1,000. Every cell meets the same starts and goals.
            others: Values of the other parameters, by default a run's estimates. The rest stay
                nominal.

        Returns:
            The mean return and the share of failures in each cell.

        Raises:
            InputError: If a parameter is unknown or has no range, or a count is out of bounds.
        """
        axes = read_axes(self.env, self.space, parameters)
        study, began = self._resolved, None
        if isinstance(policy, Run):
            policy.require_intact(PROGRESS)
            study = study.under_rules_of(policy.folder)
            began = policy.folder if study.file.simulator.engine == "auto" else None
            found = {name: p["estimate"] for name, p in policy.summary["parameters"].items()}
            policy, others = policy.policy, found if others is None else others
        if (engine := engine_for(study, began)).warning:
            logging.getLogger("sim2real").warning(engine.warning)
        simulator = study.simulator(engine.name)
        return robustness_map(simulator, policy, axes, others or {}, points, episodes, self.seed)

    def identify(
        self,
        logs: Source | Sequence[Source],
        validate: Source | Sequence[Source] = (),
        folder: str | Path | None = None,
        *,
        calibrate: bool = False,
        split: float | None = None,
        progress: bool = True,
    ) -> Run:
        """Infer the parameters from logs, with no training and no target.

        It uses the study's method if that infers from windows, and `[method.npdr]` otherwise.

        Args:
            logs: Log files, folders, patterns, runs or DataFrames, or one of these.
            validate: Further logs, on which the result is only scored.
            folder: By default `runs/<name>-<digest of the logs and settings>-seed<seed>`.
            calibrate: Check the posterior's calibration on 200 simulations, unless the method's
                `calibration` gives another number.
            split: A share, such as 0.25. That much of the end of each of `logs` is not fitted, and
                joins `validate`.
            progress: Whether to show progress.

        Returns:
            The run, with its `posterior()` and the estimates in its summary.

        Raises:
            InputError: If a log cannot be read or is too short, or the env cannot replay logs.
        """
        study, place = self._resolved, partial(self._folder, folder)
        return open_run(identify.identify(study, logs, validate, calibrate, split, place, progress))

    def replay(
        self,
        logs: Source | Sequence[Source],
        parameters: Run | str | Path | Mapping[str, float] | None = None,
        folder: str | Path | None = None,
    ) -> ReplayResult:
        """Apply each log's commands from its first rows to its end, with no restart.

        Args:
            logs: Log files, folders, patterns, runs or DataFrames, or one of these.
            parameters: Values by name, or a run or its folder for its estimates. The rest stay
                nominal.
            folder: If given, each log's simulated states go into `<folder>/<its stem>.csv`.

        Returns:
            `mae` and `rmse` of the measured positions, overall and under `logs`, and the `engine`.

        Raises:
            InputError: If a log cannot be read, the run has no estimate, or a file that is no
                earlier replay, or an edited one, would be written over.
        """
        return replay.replay(self._resolved, logs, parameters, folder)

    def record(
        self,
        policy: str | Path | Parametric = "chirp",
        episodes: int = 1,
        folder: str | Path | None = None,
        *,
        amplitude: float | None = None,
        progress: bool = True,
        yes: bool = False,
    ) -> Run:
        """Record target episodes, for `identify` and `target.reuse`.

        Args:
            policy: "chirp", "designed", the name of one of the env's controllers, a policy, or the
                file or run that holds one. "designed" searches for the smooth motions that say most
                about the study's parameters and keep its limits over the whole prior. They are
                shown before anything moves, and drawn in the run's `design.png`.
            episodes: How many, from 1 to 10,000.
            folder: By default `runs/<name>-record-<policy>-seed<seed>`.
            amplitude: A share of each action's reach: the chirp's size, by default 0.2, or the most
                that a designed motion may use, by default 0.8.
            progress: Whether to show a progress bar.
            yes: Let a robot move without a question to its operator.

        Returns:
            The run. Its folder also has each episode as `episode-<k>.csv`. One that has been
                edited since is kept, with a warning.

        Raises:
            InputError: If the policy is unknown or does not fit the env, or no safe motion can be
                designed.
            TargetFault: If the target fails. Finished episodes are kept.
        """
        study, place = self._resolved, partial(self._folder, folder, "record")
        return open_run(record.record(study, policy, episodes, amplitude, place, progress, yes))

    def evaluate(
        self, policy: Policy | Run, episodes: int | None = None, seed: int = 0, *, yes: bool = False
    ) -> Evaluation:
        """Score a policy on fresh target episodes, which do not count against the budget.

        Args:
            policy: A policy, whose episodes are not stored. Or a finished run, whose answer is
                used and which keeps the episodes.
            episodes: How many, from 1 to 10,000. By default `target.verdict_episodes`, or 10 if
                that is 0.
            seed: Picks the episodes of a policy. A run always gets new ones.
            yes: Let a robot move without a question to its operator.

        Returns:
            The episodes' summary as `policy`, and their `returns`. For a run, `pooled` sums up all
                that its answer has had since it was chosen.

        Raises:
            InputError: If the policy does not fit the env, or the run has no answer. The `manual`
                target can evaluate only a run.
            TargetFault: If the target fails.
        """
        study = self._resolved
        count = (study.file.target.verdict_episodes or 10) if episodes is None else episodes
        study.check_episodes(count)
        if isinstance(policy, Run):
            return evaluate_run(study, policy, count, yes)
        return evaluate_policy(study, policy, count, seed, yes)

    def deploy(
        self,
        run: Run,
        inputs: Inputs | None = None,
        seconds: float = DAY,
        folder: str | Path | None = None,
        *,
        yes: bool = False,
    ) -> Deployment:
        """Run a finished run's policy on the robot, under an episode's guards, until it is stopped.

        Ctrl-C, SIGTERM, a state limit or the task's failure stop it, with the safe action. Each row
        goes at once into CSV files that `identify` reads. No budget is spent.

        Args:
            run: The run. It may have had another target than this study.
            inputs: Values of the env's inputs, such as a goal, within their ranges. The rest lie in
                the middle of theirs. A function is asked before each step, with the robot's signals
                and the `time`, and returns those that change.
            seconds: The most time for the policy, at most a day.
            folder: A new folder for the logs, by default `deployments/<n>` in the run.
            yes: Let the robot move without a question to its operator.

        Returns:
            How it `ended`, after how many `seconds`, and the logs' `folder` and `files`.

        Raises:
            InputError: If the target is no robot, the run has no answer that fits the env, or an
                input is unknown or out of its range.
            TargetFault: If the robot fails. The logs are kept.
        """
        return deploy(self._resolved, run, inputs or {}, seconds, folder, yes)

    def check_robot(self, amplitude: float = 0.1, *, yes: bool = False) -> RobotCheck:
        """Try a robot's adapter: hold still for a second, and nudge each action both ways.

        It neither calibrates nor goes to the start.

        Args:
            amplitude: Of each nudge of 0.15 s, as a share of the action's reach, at most 1.
            yes: Let the robot move without a question to its operator.

        Returns:
            The measured `rate` and `latency`, the response to each of the `actions`, and `errors`
                and `warnings`. A fault of the robot is among the errors, and is not raised.

        Raises:
            InputError: If the target is no robot that the library drives.
        """
        return hardware.check(self._resolved, amplitude, yes)

    def serve(self, **options: Any) -> ServeResult:
        """Serve the twin as the target `lerobot` or `ros2` sees a robot, or else as `quanser` does.

        Behind Quanser's protocol, the encoders of an env that calibrates get random offsets. Like
        the robots that it stands for, the server has no watchdog and no authentication.

        Args:
            **options: The flags of `sim2real serve`: `host`, `port`, `rate`, `frame`, `lock_step`,
                `stream`, `jitter`, `fault`, `after` and `seconds`.

        Returns:
            After `seconds`, the `port`, the `rate` and what each of the `clients` sent.

        Raises:
            InputError: If an option is wrong, the env has no twin, or the port is taken.
        """
        return hardware.serve(self._resolved, options)

    def _folder(self, given: str | Path | None, *labels: str) -> Path:
        return expanded(given or f"runs/{'-'.join([self.name, *labels])}-seed{self.seed}")


def simulation_only(run: Run, overrides: Mapping[str, Any]) -> Study:
    """A run's study for simulation alone, which needs none of the user's own classes."""
    method = Prior() if (run.folder / PRIOR_FILE).exists() else Nominal()
    return Study.of(run, overrides, method=method, learner=CMA(hidden=[]), target=HeldOut())
