"""The log reader: the same estimates from five formats, and the time and memory for a large bag.

`formats` needs LeRobot, whose own writer makes the data set. `bag` needs 5 GB of disk for a
while, and measures `sim2real logs BAG --study arm/npdr` in a fresh process, imports included.
"""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from machine import COMMAND, describe

from sim2real import Study
from sim2real.episodes import Episode
from sim2real.logs import write_csv

WRITERS = runpy.run_path(str(Path(__file__).parents[1] / "tests/logs/writers.py"))
JOINTS = ["pan", "shoulder", "elbow", "wrist", "roll"]
SECONDS, RATE, FRAMES = 360, 500, 2200
"""The bag's duration, the rate of its joint states in Hz, and its images of 640 by 480 pixels."""


def formats(folder: Path, seed: int) -> None:
    """Identify the arm's twin from one chirp in each format, and compare with the CSV file.

    LeRobot stores degrees as float32. The other formats hold the motion exactly.
    """
    import h5py

    settings = {"method.name": "point-estimate", "logs.lerobot_units": "degrees", "seed": seed}
    study = Study.load("arm/npdr", settings)
    (episode,) = study.record("chirp", 1, folder / "run", progress=False).episodes.values()
    # The last row has no command, and a LeRobot frame must have one.
    names = ["time", *JOINTS, *(f"{joint}_pos" for joint in JOINTS)]
    columns = {name: np.asarray(episode.columns[name], float)[:-1] for name in names}
    write_csv(Episode(0.0, columns=columns), folder / "log.csv")
    with h5py.File(folder / "log.h5", "w") as file:
        file.update(columns)
    logs = {
        "CSV": folder / "log.csv",
        "LeRobot": WRITERS["write_lerobot"](folder / "set", [columns], JOINTS, int(study.env.rate)),
        "MCAP": WRITERS["write_bag"](folder / "bag", columns, JOINTS, "mcap", latency=0.003),
        "ROS 1": WRITERS["write_bag"](folder / "log.bag", columns, JOINTS, "ros1", latency=0.003),
        "HDF5": folder / "log.h5",
    }
    first: dict[str, float] = {}
    for kind, log in logs.items():
        found = study.identify(log, folder=folder / f"{kind}-run", progress=False)
        values = {name: each["estimate"] for name, each in found.summary["parameters"].items()}
        first = first or values
        worst = max(first, key=lambda name: abs(values[name] / first[name] - 1))
        apart = abs(values[worst] / first[worst] - 1)
        print(f"{kind}: {len(values)} estimates, at most {100 * apart:.2g}% apart ({worst})")


def write_large_bag(path: Path, storage: str, seconds: int) -> None:
    """Joint states at `RATE`, commands at a tenth of it, and `FRAMES` images of noise."""
    pixels = np.random.default_rng(0).integers(256, size=480 * 640 * 3, dtype=np.uint8)
    with WRITERS["open_writer"](path, storage) as bag:
        count, phases = seconds * RATE, np.arange(5.0)
        late = np.random.default_rng(1).uniform(2e-4, 8e-4, count).tolist()
        for k in range(count):
            t = k / RATE
            q = 0.5 * np.sin(t + phases)
            bag.write("/joint_states", t + late[k], bag.joint_state(t, JOINTS, q, q, q))
            if k % 10 == 0:
                bag.write(WRITERS["COMMANDS"], t + 9e-4, bag.array(q))
            if k * FRAMES % count < FRAMES:
                fields = bag.header(t), 480, 640, "rgb8", 0, 1920, pixels
                bag.write("/camera/image_raw", t + 1e-3, bag.make("sensor_msgs/msg/Image", *fields))


def measured(*arguments: str) -> tuple[str, int]:
    """The wall and CPU seconds and the peak memory of `sim2real logs`, and its count of rows."""
    start = time.perf_counter()
    with subprocess.Popen(
        [*COMMAND, "logs", *arguments, "--json"], stdout=subprocess.PIPE
    ) as child:
        assert child.stdout
        found = json.loads(child.stdout.read())
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(found["error"])
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{wall:.1f} s ({cpu:.1f} s of CPU), {memory / 1e6:.0f} MB", found["rows"]


def large_bags(folder: Path, storages: list[str]) -> None:
    """Read a bag of 2 GB in each storage, and the first again with ten times the joint messages."""
    for storage, seconds in [*((each, SECONDS) for each in storages), (storages[0], 10 * SECONDS)]:
        (place := folder / "large").mkdir()
        path = place / ("log.bag" if storage == "ros1" else "log")
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
            apart.submit(write_large_bag, path, storage, seconds).result()
        size = sum(file.stat().st_size for file in place.rglob("*"))
        listing, messages = measured(str(path))
        reading, _ = measured(str(path), "--study", "arm/npdr")
        print(f"{storage}, {size / 1e9:.2f} GB, {messages:,} messages", flush=True)
        print(f"  listed in {listing}\n  read in {reading}", flush=True)
        shutil.rmtree(place)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["formats", "bag"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--storage", nargs="+", default=["mcap", "sqlite3", "ros1"])
    arguments = parser.parse_args()
    print(describe())
    with tempfile.TemporaryDirectory() as folder:
        if arguments.part == "formats":
            formats(Path(folder), arguments.seed)
        else:
            large_bags(Path(folder), arguments.storage)


if __name__ == "__main__":
    main()
