"""A study's table, checked, with every name in it turned into an object."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from sim2real.base.options import former_values, parse
from sim2real.domain import Range, Space, Uniform
from sim2real.env import Env, load_env
from sim2real.env.fingerprint import fingerprint
from sim2real.env.hardware import check_limits
from sim2real.env.rules import Rules
from sim2real.errors import located, require, unknown
from sim2real.lab.lab import ChecksStudy, IgnoresKeys
from sim2real.methods import NPDR, Method
from sim2real.methods.npdr import InferenceLoop
from sim2real.preflight.probes import check_start, check_task
from sim2real.runs import open_run
from sim2real.runs.damage import PRIOR_FILE
from sim2real.runs.folder import MANIFEST, read_manifest
from sim2real.simulators import Simulator, simulator_for
from sim2real.simulators.engines import check_wanted
from sim2real.study.components import BUNDLED, Component, choose, wrap
from sim2real.study.file import locate, matches, merge
from sim2real.study.priors import InferredPrior
from sim2real.study.ranges import read_ranges
from sim2real.study.rules import rules_for
from sim2real.study.schema import MAX_EPISODES, StudyFile
from sim2real.targets import HeldOut, LeRobot, kinds
from sim2real.targets.robot.guard.client import AdapterRecipe
from sim2real.targets.robot.operator import Operator
from sim2real.targets.scoring import Scoring, caution, check_return, scoring
from sim2real.targets.session import TargetSession

ROLES = ("method", "learner", "target")


def env_of(file: StudyFile, base: Path = Path()) -> Env:
    """The env as the study uses it, with the levels that it gives to actions, and its limits."""
    env, levels = load_env(file.env, base), {k: each.levels for k, each in file.actions.items()}
    with located("actions"):
        env = env.discretised(levels) if levels else env
    with located("safety.limits"):
        check_limits(limits := file.safety.limits, env)
    return Rules.of(env.hardware, limits).imposed_on(env) if limits else env


class ResolvedStudy:
    """A study as the commands use it. `Study` is its public face.

    Args:
        table: The content of a study file.
        base: The folder that the table's paths start from.
        given: Objects by role, which replace those that the table names.
        loaded: An env with its fingerprint, which is then not loaded again.
        parts: Components by role, which are then not made again.
        guard: Whether a user's adapter gets a guard, where `safety.guard` does not say.
    """

    def __init__(
        self,
        table: Mapping[str, Any],
        base: Path,
        given: Mapping[str, Any],
        loaded: tuple[Env, Mapping[str, str]] | None = None,
        parts: Mapping[str, Component] | None = None,
        guard: bool = False,
    ) -> None:
        self.table, self.base, self.guard = merge(table, {}), base, guard
        self.given = {role: each for role, each in given.items() if each is not None}
        self.file = file = parse(StudyFile, self.table)
        self.env = loaded[0] if loaded else env_of(file, base)
        # Taken now, since the env's files may be edited after they were loaded.
        self.fingerprint = loaded[1] if loaded else fingerprint(self.env)
        require(
            file.parameters or file.prior,
            "parameters: this table is missing or empty. Name what is uncertain, such as "
            f"{next(iter(self.env.nominal))} = {{ range = [low, high] }}.",
        )
        ranges = read_ranges(self.env, file.parameters)
        self.parts = {role: (parts or {}).get(role) or self._make(role) for role in ROLES}
        self.method, self.learner, self.target = (part.instance for part in self.parts.values())
        self.ignored = self.method.ignores if isinstance(self.method, IgnoresKeys) else ()
        self.reuse = [] if "reuse" in self.ignored else file.target.reuse
        self.inferred_prior = inferred = self._read_prior(ranges)
        self.prior = inferred.samples if inferred else Uniform(Space(ranges))
        self.space = self.prior.space
        if isinstance(self.method, ChecksStudy):
            with located(f"method.{self.parts['method'].name}"):
                self.method.check(self.space, file.target.episodes)
        self.parts["learner"].check_env(self.env)
        with located("simulator.engine"):
            check_wanted(self.env, file.simulator.engine)
        measured = [state.name for state in self.env.measured]
        for name in file.safety.jumps:
            require(name in measured, f"safety.jumps: {unknown('measured state', name, measured)}")
        # Logs alone need no target. LeRobot takes seconds to import, so it waits until it is used.
        if not isinstance(self.target, LeRobot) and (self.env.twin or self.target != HeldOut()):
            self.check_target()

    def changed(self, overrides: Mapping[str, Any], method: Method | None = None) -> ResolvedStudy:
        """A copy with other keys or another `method`, and the same env, learner and target."""
        kept = {role: self.parts[role] for role in ("learner", "target")}
        given, loaded = self.given | {"method": method}, (self.env, self.fingerprint)
        return ResolvedStudy(
            merge(self.table, overrides), self.base, given, loaded, kept, self.guard
        )

    def as_begun(self, folder: Path) -> ResolvedStudy:
        """The study with which the run in `folder` goes on, or this one if there is none.

        An option that is newer than the run takes its `Formerly` value, and stays out of the run's
        manifest. If the study sets it to another value, a warning says so. The run also keeps its
        rules, as by `under_rules_of`.
        """
        study = self.under_rules_of(folder)
        began = read_manifest(folder)["study"] if (folder / MANIFEST).is_file() else {}
        parts, overrides = dict(self.parts), {}
        for role, part in self.parts.items():
            if began.get(role, {}).get("name") != part.name:
                continue
            newer = part.options.keys() - began[role].get(part.name, {}).keys()
            values = {k: v for k, v in former_values(part.instance).items() if k in newer}
            for key, value in values.items():
                overrides[place := f"{role}.{part.name}.{key}"] = value
                if key in part.instance.model_fields_set and part.options[key] != value:
                    logging.getLogger("sim2real").warning(
                        f"{folder} began before {place} existed, and goes on without it. "
                        "To use it, choose a new folder with --out."
                    )
            if values:
                options = {k: v for k, v in part.options.items() if k not in values}
                instance = part.instance.model_copy(update=values)
                parts[role] = replace(part, instance=instance, options=options)
        if not overrides:
            return study
        given, loaded = {k: parts[k].instance for k in self.given}, (study.env, self.fingerprint)
        return ResolvedStudy(
            merge(self.table, overrides), self.base, given, loaded, parts, self.guard
        )

    def under_rules_of(self, folder: Path) -> ResolvedStudy:
        """The study whose env has the walls and state limits with which the run in `folder` began.

        They hold in simulation, on the twin and in exports. A robot gets the present ones.
        """
        if (rules := rules_for(folder, self.env.rules, self.fingerprint)) == self.env.rules:
            return self
        study = copy(self)
        study.env = rules.imposed_on(self.env)
        return study

    @property
    def baseline(self) -> bool:
        """Whether the nominal policy gets a verdict too."""
        asked = self.file.target.baseline
        return kinds.is_simulator(self.target) if asked is None else asked

    @property
    def verdict_episodes(self) -> int:
        """The verdict's episodes, of the final and the nominal policy together."""
        return self.file.target.verdict_episodes * (1 + self.baseline)

    @property
    def total_episodes(self) -> int:
        """The most episodes of one run: the budget and the verdict."""
        return self.file.target.episodes + self.verdict_episodes

    @contextmanager
    def session(
        self, yes: bool = False, episodes: int = 0, comparing: bool = False
    ) -> Iterator[TargetSession]:
        """The target for one command, parked and closed at the end. See `kinds.open_session`.

        A robot's operator is told that the command takes up to so many `episodes`, unless `yes`
        answers the questions in advance. If those are judged by less than the whole task, a
        warning says so first.
        """
        if episodes and (warning := caution(self.scoring())):
            logging.getLogger("sim2real").warning(warning)
        file, seconds = self.file, episodes * self.env.steps * self.env.dt
        plan = f"This takes up to {episodes:,} episodes, or {seconds:,.0f} s of motion.\n"
        operator = Operator(file.operator, yes, plan if episodes > 1 else "")
        session = kinds.open_session(
            self.target, self.env, file.logs, file.safety, operator, comparing, self._recipe
        )
        with closing(session):
            yield session
            session.park()

    def scoring(self) -> Scoring:
        """Where the target's returns come from."""
        return scoring(self.env, self.target, self.file.operator.score)

    def check_return(self) -> None:
        """Raise an `InputError` if the target can give no return."""
        check_return(self.env, self.scoring())

    def check_target(self) -> None:
        """Raise an `InputError` if the target does not suit the env."""
        self.parts["target"].check_env(self.env)

    def check_episodes(self, count: int) -> None:
        """Raise an `InputError` unless a command can run so many episodes on the target."""
        require(1 <= count <= MAX_EPISODES, f"episodes must be from 1 to {MAX_EPISODES:,}.")
        self.check_target()

    def check_env(self) -> None:
        """Raise an `InputError` if the task or the start is broken, or the method cannot replay."""
        if isinstance(self.method, InferenceLoop):
            self.env.physics.check_replay()
        check_start(self.env)
        check_task(self.env)

    def check_sources(self, folder: Path | None = None) -> None:
        """Raise an `InputError` if `prior` or `target.reuse` names nothing, even if it is ignored.

        A run that has begun in `folder` has its own copy of what it uses, and is let go on.
        """
        if folder and (folder / "journal").is_dir():
            return
        if self.file.prior and not self.inferred_prior:
            with located("prior"):
                path = locate(self.file.prior, self.base)
                if not (path.name == PRIOR_FILE and path.is_file()):
                    open_run(path)
        with located("target.reuse"):
            for name in self.file.target.reuse:
                found = matches(locate(name, self.base))
                require(found, f"there is no log, folder or run {name}. Check the path.")

    def simulator(self, engine: str | None = None) -> Simulator:
        """A new simulator. Its env has no twin, since methods must not see the hidden values."""
        return simulator_for(self.env.without_twin(), self.file.compute.threads, engine)

    def _recipe(self) -> AdapterRecipe | None:
        """How a guard's process can make the robot's adapter, if it is to have one."""
        part, wanted = self.parts["target"], self.file.safety.guard
        bundled = type(part.instance) is BUNDLED["target"].get(part.name)
        from_table = bundled or "target" not in self.given
        if wanted is None and not (wanted := bundled or (self.guard and from_table)):
            logging.getLogger("sim2real").warning(
                "The adapter runs in this process, so nothing stops the robot if that is killed. "
                "To give it a guard, name its class in the study, and set safety.guard = true."
            )
        if not wanted:
            return None
        require(
            from_table,
            "safety.guard: an adapter that is passed as an object cannot run in another process. "
            'Name it in the study, with class = "robot.py:MyRobot".',
        )
        options = part.instance.model_dump(exclude_unset=True) if bundled else part.options
        table = {key: x for key, x in self.table.items() if key in ("env", "actions", "safety")}
        table["target"] = {"name": part.name, part.name: options}
        arguments = {"table": table, "base": str(self.base), "digests": self.fingerprint}
        return AdapterRecipe("sim2real.study.guard:make_adapter", arguments)

    def _make(self, role: str) -> Component:
        if role in self.given:
            return wrap(role, self.given[role])
        return choose(role, getattr(self.file, role), self.base)

    def _read_prior(self, ranges: Sequence[Range]) -> InferredPrior | None:
        if self.file.prior is None or (ranges and "prior" in self.ignored):
            return None
        with located("prior"):
            path = locate(self.file.prior, self.base)
            found = InferredPrior.read(path, ranges, self.env, self.file.accept_misfit)
            require(
                found.kind == "posterior" or not isinstance(self.method, NPDR),
                "a point estimate leaves nothing uncertain to infer. Give its logs again, through "
                "target.reuse or to `identify`.",
            )
        return found
