"""A robot that a person runs: the policy goes out as files, and logs or scores come back."""

import filecmp
import re
from collections import defaultdict
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import ClassVar

import numpy as np

from sim2real.base import storage
from sim2real.base.options import Options
from sim2real.env import Action, Env, Input, State
from sim2real.episodes import Episode
from sim2real.errors import InputError, Waiting, require
from sim2real.export import FORMATS, DeploymentSpec, write_policy
from sim2real.logs import LogOptions, write_csv
from sim2real.logs.recording import read_episodes
from sim2real.logs.signals import needed_states
from sim2real.logs.source import logs_among
from sim2real.policies import Parametric, save_policy
from sim2real.policies.chirp import Playback
from sim2real.targets.log_episode import episode_of
from sim2real.targets.session import EpisodeRequest, Target, TargetSession, draw_goals

FOLDER, SCORES, INSTRUCTIONS = "manual", "scores.txt", "README.txt"


class Manual(Options):
    """A robot that you run yourself: the study exports each policy and waits for logs or scores.

    Each batch of episodes gets a folder under the run's `manual/`, whose `README.txt` says what to
    run and to bring. The command then ends in the state `waiting`, and goes on when it is run
    again. No wall, state limit or timeout protects these episodes.
    """

    connection: ClassVar[tuple[str, ...]] = ("logs",)

    logs: bool = False
    """Always ask for a log, also where a score would do. It may change within a run."""


@dataclass(frozen=True)
class ManualSession(TargetSession):
    """Writes each request into the run's folder, and reads what a person has put there."""

    env: Env
    options: Manual
    reading: LogOptions
    needs_score: bool
    """Whether a score must come from a person, even where there is a log."""

    def fulfil(self, request: EpisodeRequest) -> Episode:
        # This step ties what a person brings to this policy: with another, resuming is refused.
        name = f"{request.batch}/request-{request.index}"
        request.run.journal.step(name, lambda _: None, {"policy": request.policy})
        return request.once(lambda _: self._collect(request))

    def as_target(self) -> Target:
        raise InputError("the manual target needs a run to wait in. Evaluate a run.")

    def _collect(self, request: EpisodeRequest) -> Episode:
        """Read the episode from its batch's folder, or ask for it there and raise `Waiting`."""
        place, stem = f"{FOLDER}/{request.batch.replace('/', '-')}", f"episode-{request.index}"
        folder = request.run.journal.folder / place
        logs, scores = _logs(folder), _read_scores(folder / SCORES)
        log, score = logs.get(stem), scores.get(stem)
        lacking = ["log"] * (not log and (request.needs_signals or self.options.logs))
        lacking += ["score"] * (score is None and self.needs_score)
        if lacking or (not log and score is None):
            need = " and ".join(lacking) or "log or score"
            self._write_request(folder, request, need, listed=stem in scores)
            raise Waiting({"folder": place, "episode": stem, "needs": need})
        if not log:
            return Episode(score or 0.0)
        for other in logs.values():
            require(
                other == log or not _same(other, log),
                f"{log} and {other.name} are the same file. Each episode needs a log of its own.",
            )
        recording, *others = read_episodes(log, self.env, self.reading)[0]
        require(
            not others,
            f"{log} holds {len(others) + 1} episodes. Each episode needs a log of its own.",
        )
        return episode_of(recording, self.env, score)

    def _write_request(
        self, folder: Path, request: EpisodeRequest, need: str, listed: bool
    ) -> None:
        """Write the policy, its inputs, an open line in the scores, and the instructions."""
        env, policy, k = self.env, request.policy, request.index
        goals = draw_goals(env, request.goal_seed)
        given = dict(zip([each.name for each in env.inputs], goals.T, strict=True))
        if isinstance(policy, Playback):
            given = {name: column[: env.steps] for name, column in given.items()}
            given |= dict(zip([a.name for a in env.actions], policy.commands(env).T, strict=True))
        elif isinstance(policy, Parametric) and not (folder / "policy.npz").exists():
            spec = DeploymentSpec.of(env)
            for kind in FORMATS:
                write_policy(policy, spec, kind, folder / f"policy.{kind}")
                write_policy(policy, spec, kind, folder / f"policy-raw.{kind}", raw=True)
            save_policy(policy, folder / "policy.npz")
        if given:
            time = np.arange(len(next(iter(given.values()))), dtype=float) * env.dt
            write_csv(Episode(0, columns={"time": time, **given}), folder / f"given-{k}.csv")
        if not listed:
            file = folder / SCORES
            before = storage.read_text(file).rstrip("\n") + "\n" if file.exists() else ""
            storage.write_bytes(file, f"{before}episode-{k} = \n".encode())
        storage.write_bytes(folder / INSTRUCTIONS, self._instructions(request, need).encode())

    def _instructions(self, request: EpisodeRequest, need: str) -> str:
        env, policy = self.env, request.policy
        signals: list[State | Action | Input] = [*needed_states(env), *env.actions, *env.inputs]
        what = f"the {type(policy).__name__} that your learner saved under the run's policies/"
        if isinstance(policy, Playback):
            what = "the commands in given-<k>.csv, one row per step"
        elif isinstance(policy, Parametric):
            what = (
                "policy.c, policy.onnx or policy.npz, which take the observation,\n"
                "   or policy-raw.c or policy-raw.onnx, which take the readings"
            )
        lines = [
            f"For each episode-<k> listed in {SCORES}, the study needs a {need}.",
            "",
            f"1. Run {what}.",
            f"   An episode is {env.steps} steps at {env.rate:g} Hz, unless it fails sooner.",
            *["   Its inputs are in given-<k>.csv."] * bool(env.inputs),
            "2. Save a log in this folder as episode-<k>.csv, or with another format's suffix.",
            "   A ROS 2 bag or a LeRobot data set is a folder episode-<k>.",
            "   It starts with the episode's first step, and has these columns:",
            "     time [s]",
            *(f"     {each.name} [{each.unit}]".removesuffix(" []") for each in signals),
            "   The study's [logs] table can map other names and units.",
            f"   Write a score into {SCORES}. It replaces the return computed from a log.",
            "3. Run the same command again.",
            "",
            "No wall, state limit or timeout of sim2real's protects these episodes"
            + (", but for those\nthat an export lists as its rules." if env.rules else "."),
        ]
        if (simulated := request.run.unsolved_return(policy)) is not None:
            lines.append(
                f"CAUTION: this policy returns {simulated:.4g} in simulation, under the "
                "learner's threshold."
            )
        return "\n".join([*lines, ""])


def _logs(folder: Path) -> dict[str, Path]:
    """The logs in a batch's folder, by names such as `episode-0`."""
    named = defaultdict(list)
    for file in sorted(folder.glob("*")):
        if match := re.fullmatch(r"episode[-_ ]?0*(\d+)", file.stem.lower()):
            named[f"episode-{match[1]}"].append(file)
    found = {stem: logs for stem, files in named.items() if (logs := logs_among(files)[0])}
    for logs in found.values():
        require(len(logs) == 1, f"{logs[0]} and {logs[-1].name} name one episode. Remove one.")
    return {stem: logs[0] for stem, logs in found.items()}


def _same(a: Path, b: Path) -> bool:
    """Whether two files, or the files of two bags or data sets, have the same content."""
    ours, theirs = (list(filter(Path.is_file, [p, *sorted(p.rglob("*"))])) for p in (a, b))
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(filecmp.cmp(*pair, shallow=False) for pair in pairs)


def _read_scores(file: Path) -> dict[str, float | None]:
    """Parse lines such as `episode-0 = 512.5`. One without a number gives None."""
    scores: dict[str, float | None] = {}
    lines = storage.read_text(file).split("\n") if file.exists() else []
    for number, line in enumerate(lines, 1):
        if not (line := line.partition("#")[0].strip()):
            continue
        match = re.fullmatch(
            r"episode-(\d+)\s*=\s*([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)?", line.lower()
        )
        if not match or not isfinite(float(match[2] or 0)):
            raise InputError(
                f"{file}, line {number}: expected `episode-0 = 12.5`, with a decimal point, "
                f"not {line[:60]!r}."
            )
        stem = f"episode-{int(match[1][-9:])}"
        require(stem not in scores, f"{file}, line {number}: {stem} stands twice.")
        scores[stem] = float(match[2]) if match[2] else None
    return scores
