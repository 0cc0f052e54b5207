"""How small and how large a log may be. `docs/logs.md` states each limit."""

from sim2real.errors import require

MIN_ROWS = 5
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_STRETCHES = 10_000
MAX_DEPTH = 32
MAX_BYTES = 500_000_000
MAX_JSON_BYTES = 200_000_000
"""Lower, because parsed JSON takes several times the room of its text."""


def check_size(name: str, size: int, limit: int, state: str = "") -> None:
    require(
        size <= limit,
        f"{name} is over the limit of {limit / 1e6:g} MB{state}. "
        "Split it into several logs, or save only the columns that the env needs.",
    )


LOG_SUFFIXES = (".csv", ".tsv", ".npz", ".mat", ".json", ".jsonl")
"""What counts as a log among the files of a folder."""
