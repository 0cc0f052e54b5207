"""Taking a run's contents elsewhere."""

from pathlib import Path

from sim2real.errors import require
from sim2real.logs import write_csv
from sim2real.runs import Run


def export_episodes(run: Run, folder: str | Path) -> list[Path]:
    """Each target episode that has columns, as a CSV file named after its step."""
    files = {
        Path(folder).expanduser() / f"{name.replace('/', '-')}.csv": episode
        for name, episode in run.episodes.items()
        if episode.columns
    }
    require(files, f"{run.folder} has no target episode with recorded signals.")
    for file in files:
        require(not file.exists(), f"{file} exists. Choose an empty folder with --out.")
    for file, episode in files.items():
        write_csv(episode, file)
    return list(files)
