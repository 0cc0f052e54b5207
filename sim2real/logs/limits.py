"""How small and how large a log may be. `docs/logs.md` states each limit."""

from sim2real.errors import require

MIN_ROWS = 5
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_STRETCHES = 10_000
MAX_DEPTH = 32
"""The levels of nesting in JSON or MATLAB data."""
MAX_WIDTH = 256
"""An array with more entries in a row is an image or the like, and is not read."""
MAX_BYTES = 500_000_000
"""Of what is read. Images, and the columns and topics that are not needed, do not count."""
MAX_JSON_BYTES = 200_000_000
"""Lower, because parsed JSON takes several times the memory of its text."""

PLAIN_SUFFIXES = (".csv", ".tsv", ".npz", ".mat", ".json", ".jsonl")
LOG_SUFFIXES = (
    *PLAIN_SUFFIXES, ".parquet", ".h5", ".hdf5", ".xlsx", ".xlsm", ".xls", ".ods", ".bag", ".db3",
    ".mcap",
)  # fmt: skip
"""What counts as a log among the files of a folder."""


def check_size(name: str, size: int, limit: int, qualifier: str = "") -> None:
    """Refuse a log of more than `limit` bytes. `qualifier` follows the limit in the message."""
    require(
        size <= limit,
        f"{name} is over the limit of {limit / 1e6:g} MB{qualifier}. "
        "Split it into several logs, or save only the columns that the env needs.",
    )


def check_rows(name: str, count: int) -> None:
    """Refuse a log of more than `MAX_ROWS` rows."""
    require(count <= MAX_ROWS, f"{name} has over {MAX_ROWS:,} rows. Split it into several logs.")


def check_columns(name: str, count: int) -> None:
    """Refuse a log of more than `MAX_COLUMNS` columns."""
    require(count <= MAX_COLUMNS, f"{name} has over {MAX_COLUMNS:,} columns.")


def check_episodes(name: str, count: int) -> None:
    """Refuse a log of more than `MAX_STRETCHES` episodes."""
    require(
        count <= MAX_STRETCHES,
        f"{name} has over {MAX_STRETCHES:,} episodes. Choose with where or variable in [logs].",
    )
