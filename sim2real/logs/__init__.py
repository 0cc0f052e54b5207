"""Recorded logs: from the files that people have to even, gap-free signals in an env's units."""

from sim2real.logs.export import write_csv
from sim2real.logs.options import LogOptions
from sim2real.logs.recording import Recording, describe_log, read_log

__all__ = ["LogOptions", "Recording", "describe_log", "read_log", "write_csv"]
