"""What the command line makes of an error: a message, a kind and an exit status."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from sim2real import errors

Kind: TypeAlias = Literal[
    "input", "storage", "cluster", "target", "aborted", "interrupted", "unexpected"
]

_KINDS: dict[type[errors.Sim2RealError], Kind] = {
    errors.StorageError: "storage",
    errors.ClusterError: "cluster",
    errors.TargetFault: "target",
    errors.Aborted: "aborted",
}
"""Any other expected error is one of the input."""


class Failure(TypedDict):
    """What any command prints under `--json` in place of its result, if it fails."""

    error: str
    """The cause and the remedy, as on stderr. It may have several lines."""
    kind: Kind
    """What failed: the arguments or a file that was read, writing a file, the cluster or the
    target. It is "aborted" if the operator ended the command, "interrupted" after Ctrl-C or
    SIGTERM, and "unexpected" for a bug, whose traceback is on stderr."""
    exit_status: int
    """2 for input, storage and the cluster, 3 for the target, 130 if aborted or interrupted, and 1
    for a bug."""
    logs_table: NotRequired[str]
    """If a log needs more from the study: the `[logs]` table with which `error` ends, as TOML."""


def describe(error: BaseException, command: str | None) -> Failure:
    """Describe the error that ended `command`, which is None before the arguments are parsed."""
    kind: Kind
    if isinstance(error, errors.Sim2RealError):
        kind = next((name for each, name in _KINDS.items() if isinstance(error, each)), "input")
        text, status = str(error), error.exit_status
    elif isinstance(error, KeyboardInterrupt):
        resumes = command in ("run", "record", "identify", "compare")
        hint = " Finished work is kept." + " The same command resumes the run." * resumes
        kind, status = "interrupted", errors.Aborted.exit_status
        text = "interrupted." + hint * (command not in (None, "serve", "new"))
    elif isinstance(error, OSError) and error.filename:
        kind, status = "input", errors.InputError.exit_status
        text = f"cannot use {error.filename}: {error.strerror}. Check the path and its permissions."
    else:
        kind, status, text = "unexpected", 1, errors.explained(error)
    lines = [text, *getattr(error, "__notes__", [])]
    failure = Failure(error="\n".join(lines), kind=kind, exit_status=status)
    if table := getattr(error, "logs_table", ""):
        failure["logs_table"] = table
    return failure
