"""The errors that a user is expected to meet. Each names a cause and a remedy."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

MOST_NAMES = 80


class Sim2RealError(Exception):
    """The base of every expected error. The command line prints it without a traceback."""

    exit_status = 2


class InputError(Sim2RealError):
    """A study, env, file, folder or argument cannot be used as it is."""


class StorageError(Sim2RealError):
    """A file could not be written. What was on disk before is intact."""


class ClusterError(Sim2RealError):
    """The scheduler or its workers cannot be used."""


class WorkerLost(ClusterError):
    """One task ended every worker that took it on. The others may be sound."""


class TargetFault(Sim2RealError):
    """The target could not deliver an episode. The policy is not to blame."""

    exit_status = 3


class PolicyFault(InputError):
    """On a robot, the policy raised an error or gave no finite action."""


class Aborted(Sim2RealError):
    """The operator has ended the command."""

    exit_status = 130

    def __str__(self) -> str:
        return f"stopped: {super().__str__()} The same command goes on from here."


class Waiting(Exception):
    """A person has to bring episodes first. Its arguments say what is needed, and where."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    names = list(valid)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    shown = names[:MOST_NAMES] + [f"and {len(names) - MOST_NAMES} more"] * (len(names) > MOST_NAMES)
    return f"unknown {kind} {name!r}.{guess} Valid: {', '.join(shown) or 'none'}."


def explained(error: BaseException) -> str:
    """An expected error's message, or another's kind and place."""
    if isinstance(error, Sim2RealError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"


def require(condition: object, message: str) -> None:
    """Raise an `InputError` unless the condition holds."""
    if not condition:
        raise InputError(message)
