"""A robot for the length of one command: connected and calibrated once, and left safe each time."""

import logging
import signal
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.errors import Sim2RealError, TargetFault, explained
from sim2real.policies import Policy
from sim2real.runs.attempts import AttemptLog
from sim2real.targets.control_loop import Values, control, scored, tabulated, whole_episode
from sim2real.targets.robot.adapter import OptionalMembers, Safety
from sim2real.targets.robot.checked_policy import CheckedPolicy
from sim2real.targets.robot.operator import Operator
from sim2real.targets.robot.rig import Rig
from sim2real.targets.robot.watchdog import Watchdog
from sim2real.targets.session import EpisodeRequest, Target, TargetSession, draw_goals

T = TypeVar("T")

MAX_ATTEMPTS = 100

UNCONFIRMED = "The safe action was not confirmed. See that the robot has stopped."


class RobotSession(TargetSession):
    """Runs episodes on `target`, which is an adapter or makes one with `adapter(env, safety)`.

    It may also be an `AdapterRecipe`, and the adapter then runs in a guard's process.
    """

    def __init__(self, env: Env, target: Any, safety: Safety, operator: Operator) -> None:
        self._env, self._target, self._safety, self.operator = env, target, safety, operator
        self._rig: Rig | None = None
        self._calibrated, self._may_park, self._parked = False, True, False

    def fulfil(self, request: EpisodeRequest) -> Episode:
        """Make attempts until the operator keeps one, which becomes the requested step.

        Each broken or redone attempt becomes a step `<step>-attempt-<n>`, and so counts against
        the budget. An attempt that a killed process left on disk is taken up, and not repeated.
        """
        journal, step = request.run.journal, request.step
        if step in journal.records:  # `store` then only checks that the policy is the same
            return request.store(step, lambda _: journal.result(step))
        for n in range(MAX_ATTEMPTS):
            log = AttemptLog(journal.folder, f"{step}-attempt-{n}", journal.digest(request.policy))
            if log.name in journal.records:
                continue
            episode = log.read() or self._logged_attempt(request, log)
            if episode.outcome != "broken":
                score = self.operator.review(step, episode, may_redo=request.left() > 1)
                if score is not None:
                    return _move_to_journal(request, log, step, replace(episode, score=score))
                episode = replace(episode, outcome="redone")
            _move_to_journal(request, log, log.name, episode)
        raise TargetFault(f"{step} has had {MAX_ATTEMPTS} attempts. Start a new run with --out.")

    def _logged_attempt(self, request: EpisodeRequest, log: AttemptLog) -> Episode:
        """An attempt that is on disk before anything moves. If it breaks off, it is stored."""
        request.check_affordable()
        request.run.progress.working_on(request.step, request.kind, request.run.journal.records)
        goals = draw_goals(self._env, request.goal_seed)
        self.operator.confirm(request.step)
        try:
            with log.recording(request.step, request.kind):
                return self.attempt(request.policy, goals, log)
        except BaseException as error:
            cause = str(error) if isinstance(error, Sim2RealError) else "interrupted"
            if (found := log.read(cause)) is None:
                log.discard()
            elif found.outcome == "broken":  # a whole one stays, to be reviewed on resuming
                _move_to_journal(request, log, log.name, found)
            raise

    def check_present(self) -> None:
        self.operator.check_present()

    def clears(self, what: str, unsolved_return: Callable[[], float | None]) -> bool:
        return (simulated := unsolved_return()) is None or self.operator.clears(what, simulated)

    def as_target(self) -> Target:
        return self

    def episode(self, env: Env, policy: Policy, inputs: Array, seed: int) -> Episode:
        """One episode that no run keeps, after the operator has agreed."""
        self.operator.confirm("an episode")
        episode = self.attempt(policy, inputs)
        if not self.operator.options.score:
            return episode
        return replace(episode, score=self.operator.review("The episode", episode, False) or 0.0)

    def attempt(self, policy: Policy, inputs: Array, log: AttemptLog | None = None) -> Episode:
        """Calibrate if need be, go to the start, and run the policy. It asks no operator.

        `inputs` is (steps + 1, inputs). `log` gets each row as soon as it is complete.
        """
        env, checked = self._env, CheckedPolicy(policy, len(self._env.actions))
        rows: list[Values] = []

        def keep(row: Values) -> None:
            rows.append(row)
            if log:
                log.add(row)

        def job(rig: Rig) -> Episode:
            self._go_to_start(rig, dict(zip(rig.inputs, inputs[0].tolist(), strict=True)))
            outcome = control(env, rig, checked, *whole_episode(env, inputs), keep)
            rig.make_safe()
            notes = {"missed_deadlines": rig.link.missed, "wall_steps": rig.wall_steps}
            notes |= {"limit": limit} if (limit := rig.beyond()) else {}  # type: ignore[dict-item]
            episode = replace(scored(env, rig, tabulated(rows), outcome), notes=notes)
            if log:
                log.end(episode)
            return episode

        checked.warm_up(len(env.observations))
        return self.moving(job)

    def deploy(
        self,
        policy: Policy,
        first: Values,
        inputs: Callable[[Rig], Iterable[Array]],
        steps: int,
        keep: Callable[[Values, Rig], object],
    ) -> str:
        """Go to the start under the `first` inputs, and run the policy for so many `steps`.

        Returns what has ended it sooner, or "". `inputs(rig)` and `keep` are as for `control`.
        """
        env, checked = self._env, CheckedPolicy(policy, len(self._env.actions))

        def job(rig: Rig) -> str:
            self._go_to_start(rig, first)
            outcome = control(env, rig, checked, inputs(rig), steps, lambda row: keep(row, rig))
            if outcome == "complete":
                return ""
            self._may_park = False
            if limit := rig.beyond():
                return f"{limit} left its limits"
            return "the task has failed" if outcome == "failed" else "the task gave no number"

        checked.warm_up(len(env.observations))
        return self.moving(job, stoppable=True)

    def _go_to_start(self, rig: Rig, inputs: Values) -> None:
        hardware, rig.inputs = self._env.hardware, inputs
        if hardware.calibrate and not self._calibrated:
            _run_routine(hardware.calibrate, rig)
        self._calibrated = True
        if hardware.home:
            _run_routine(hardware.home, rig)
        rig.ramp()
        rig.guard()

    def moving(self, job: Callable[[Rig], T], stoppable: bool = False) -> T:
        """Run `job` on the robot's thread, and then send the safe action, however it ended.

        It connects first if need be. Any error ends the connection. So does Ctrl-C, unless the job
        is `stoppable`, and an operator is there to say whether the robot may then park.
        """
        fresh = self._rig is None
        if self._rig is None:
            make = OptionalMembers(self._target).factory
            adapter = make(self._env, self._safety) if make else self._target
            self._rig = Rig(self._env, adapter, self._safety, Watchdog())
        rig = self._rig

        faults: list[Exception] = []

        def guarded() -> T:
            try:
                if fresh:
                    rig.connect()
                rig.begin()
                result = job(rig)
            except Exception as error:
                faults.append(error)
                raise
            finally:
                rig.make_safe()
            if rig.unsafe:
                raise TargetFault(f"the safe action failed: {rig.unsafe}")
            return result

        try:
            return rig.watchdog.run(guarded, rescue=lambda: rig.make_safe(elsewhere=True))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):  # which hides whatever else went wrong
                hung = [f"`{rig.watchdog.hung}` did not return."] if rig.watchdog.hung else []
                for fault in (hidden := [*map(explained, faults), *hung]):
                    error.add_note(f"Meanwhile, {fault}")
                by_hand = stoppable and rig.watchdog.caught == [signal.SIGINT]
                if by_hand and not (hidden or rig.unsafe) and self.operator.ask_again():
                    rig.watchdog.halted = False
                    raise
            self.close()
            if rig.driver.verdict and isinstance(error, TargetFault):
                error.args = (rig.driver.verdict,)
            if rig.unsafe:
                error.add_note(UNCONFIRMED)
            raise

    def park(self) -> None:
        if not (rig := self._rig) or not rig.link.parks:
            return

        def job() -> None:
            try:
                rig.driver.park()
            finally:
                rig.make_safe()

        # The command's own work is done, and nothing here may cost its result.
        try:
            if self._may_park and self.operator.allows("parking"):
                rig.watchdog.run(job, rescue=lambda: rig.make_safe(elsewhere=True))
                self._parked = True
        except (TargetFault, KeyboardInterrupt) as error:
            _warn(f"Parking broke off: {str(error) or 'interrupted.'}")
        if rig.unsafe:
            _warn(UNCONFIRMED)

    def close(self) -> None:
        rig, self._rig, self._calibrated = self._rig, None, False
        if rig:
            rig.close()
            if rig.link.parks and not self._parked:
                _warn("The robot was not parked. Support it before you switch it off.")


def _warn(text: str) -> None:
    logging.getLogger("sim2real").warning(text)


def _move_to_journal(
    request: EpisodeRequest, log: AttemptLog, name: str, episode: Episode
) -> Episode:
    """Store an attempt as the step `name`, and only then delete its log."""
    stored = request.store(name, lambda _: episode)
    log.discard()
    return stored


def _run_routine(routine: Callable[[Rig], object], rig: Rig) -> None:
    try:
        routine(rig)
    except Sim2RealError:
        raise
    except Exception as error:
        raise TargetFault(f"a routine of the env failed with {explained(error)}.") from error
