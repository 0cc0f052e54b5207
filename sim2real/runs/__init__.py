"""A run is a folder: the resolved study, a journal of steps, episodes and policies."""

from sim2real.runs.reader import Run, open_run

__all__ = ["Run", "open_run"]
