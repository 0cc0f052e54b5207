"""The person beside the robot, in a terminal or in Jupyter."""

import select
import sys
from collections.abc import Sequence
from math import isfinite
from typing import Literal

from pydantic import Field

from sim2real.base.options import Options
from sim2real.episodes import Episode
from sim2real.errors import Aborted, require

TRIES = 20
"""So many answers in a row that make no sense end the run."""


class OperatorOptions(Options):
    """The table `[operator]`: the questions to the person beside a robot."""

    score: bool = False
    """Whether a person types in each episode's score. The `manual` target then always asks for
    one. It cannot change within a run."""
    unsolved: Literal["ask", "send", "withhold"] = "ask"
    """What to do with a policy that missed the learner's `threshold` in simulation. Under "ask",
    `--yes` withholds it. A withheld policy costs no episode."""
    patience: float = Field(default=3600, gt=0, le=10**6)
    """Seconds to wait for an answer in a terminal. Jupyter and Windows wait until interrupted."""


class Operator:
    """Asks the questions before and after each episode, unless `yes` answers them in advance.

    `plan` says what the command may cost, and is shown before the first question.
    """

    def __init__(self, options: OperatorOptions, yes: bool, plan: str = "") -> None:
        self.options, self._yes, self._plan = options, yes, plan
        self._ask_no_more, self._unsolved = yes, options.unsolved

    def check_present(self) -> None:
        """Raise an `InputError` if there will be questions, and no way to ask them."""
        require(
            self._yes or _can_ask(),
            "the target is a robot, and there is no terminal to confirm that it may move. Run "
            "this in a terminal or in Jupyter, or allow it in advance with --yes (yes=True).",
        )
        require(
            not self.options.score or _can_ask(),
            "operator.score needs a person to type in the scores. Run this in a terminal or in "
            'Jupyter, or use target.name = "manual".',
        )

    def confirm(self, what: str) -> None:
        """Ask whether the robot may move for `what`, and raise `Aborted` if not."""
        self.check_present()
        if self._ask_no_more:
            return
        plan, self._plan = self._plan, ""
        question = f"{plan}The robot is about to move for {what}. Is it clear?"
        answer = self._choose(question, ["yes", "no", "all"], "all: ask no more")
        if answer == "no":
            raise Aborted("the robot has not moved.")
        self._ask_no_more = answer == "all"

    def allows(self, what: str) -> bool:
        """Like `confirm`, for a move that can be left out. No answer counts as no."""
        try:
            self.confirm(what)
        except Aborted:
            return False
        return True

    def ask_again(self) -> bool:
        """Take back an answer of "all". Returns False if `yes` means that nobody is to be asked."""
        self._ask_no_more = self._yes
        return not self._yes

    def clears(self, what: str, simulated: float) -> bool:
        """Whether a policy under its threshold in simulation may run. `yes` does not allow it."""
        if self._unsolved != "ask" or self._yes:
            return self._unsolved == "send"
        self.check_present()
        answer = self._choose(
            f"The policy of {what} returns {simulated:.4g} in simulation, under the learner's "
            "threshold. Send it to the robot anyway?",
            ["yes", "no", "all"],
            "all: every such policy",
        )
        self._unsolved = "send" if answer == "all" else "ask"
        return answer != "no"

    def review(self, what: str, episode: Episode, may_redo: bool) -> float | None:
        """The score to keep an episode with, or None to redo it. It may raise `Aborted`."""
        if self._ask_no_more and not self.options.score:
            return episode.score
        self.check_present()
        late = episode.notes.get("missed_deadlines")
        told = f"{what}: {episode.outcome}, return {episode.score:.4g}"
        told += f", {late} missed deadlines." if late else "."
        choices = ["keep", *["redo"] * may_redo, "abort"]
        if self.options.score:
            answer = self._choose(f"{told} Your score?", choices[1:], "or a number", number=True)
        else:
            answer = self._choose(told, choices, "Enter keeps it")
        if answer == "abort":
            raise Aborted("a run keeps this episode, and you will be asked about it again.")
        return None if answer == "redo" else episode.score if answer == "keep" else float(answer)

    def _choose(
        self, question: str, choices: Sequence[str], hint: str, number: bool = False
    ) -> str:
        """The choice that was typed, or with `number` a number. Enter is "keep", if offered."""
        for _ in range(TRIES):
            typed = _ask(f"{question} [{'/'.join(choices)}; {hint}] ", self.options.patience)
            typed = typed.strip().lower() or "keep"
            # "all" must be typed out, since an `a` may be meant as abort.
            found = [c for c in choices if typed in (c, c[0]) and (c != "all" or typed == c)]
            if found or (number and _is_number(typed)):
                return found[0] if found else typed
        raise Aborted(f"none of {TRIES} answers was one of {', '.join(choices)}.")


def _is_number(text: str) -> bool:
    try:
        return isfinite(float(text))
    except ValueError:
        return False


def _in_notebook() -> bool:
    """Whether this is a Jupyter kernel that takes input. One that runs unattended does not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))


def _can_ask() -> bool:
    return _in_notebook() or bool(sys.stdin and not sys.stdin.closed and sys.stdin.isatty())


def _ask(question: str, patience: float) -> str:
    from tqdm import tqdm

    if _in_notebook():
        return input(question)
    with tqdm.external_write_mode(file=sys.stderr):
        if sys.platform != "win32":
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed earlier is no answer
        print(question, end="", file=sys.stderr, flush=True)
        if sys.stderr.closed:
            raise Aborted("nobody can see the question, since stderr is closed. Pipe stdout only.")
        # Windows cannot wait on a console with a limit.
        if sys.platform != "win32" and not select.select([sys.stdin], [], [], patience)[0]:
            raise Aborted(f"nobody answered within operator.patience, {patience:g} s.")
        if not (line := sys.stdin.readline()):
            raise Aborted("the terminal has closed.")
    return line
