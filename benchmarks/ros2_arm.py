"""A study through the `ros2` target, against `sim2real serve` in another process, on loopback."""

import argparse
import json
import subprocess
import tempfile
import time

from machine import COMMAND, describe

from sim2real import open_run


def rehearse(study: str, seed: int, domain: int, sets: list[str]) -> str:
    """Run the study with the flags that `serve` prints, and return a line of results."""
    common = [study, f"--seed={seed}", *(f"--set={each}" for each in sets)]
    serve = [*COMMAND, "serve", *common, "--set=target.name=ros2", "--seconds=3600"]
    serve.append(f"--set=target.ros2.domain={domain}")
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server,
    ):
        assert server.stderr
        try:
            line = server.stderr.readline()
            if not (flags := line.partition("Rehearse with:")[2].split()):
                raise SystemExit(f"serve failed: {line}")
            start = time.perf_counter()
            command = [*COMMAND, "run", *common, *flags, "--out", folder, "--yes", "--json"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            seconds = time.perf_counter() - start
        finally:
            server.kill()
        if done.returncode:
            return f"seed {seed}: exit status {done.returncode}. {done.stderr.splitlines()[-1]}"
        policy, episodes = json.loads(done.stdout)["policy"], open_run(folder).episodes.values()
    missed = sum(episode.notes["missed_deadlines"] for episode in episodes)
    steps = sum(len(episode.columns["time"]) - 1 for episode in episodes)
    return (
        f"seed {seed}: {policy['successes']} of {policy['episodes']} successes, return "
        f"{policy['mean']:.1f}, {missed} missed deadlines in {steps} steps, {seconds:.0f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0])
    parser.add_argument("--study", default="arm/npdr")
    parser.add_argument("--domain", type=int, default=90)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    print(describe())
    for seed in args.seeds:
        print(rehearse(args.study, seed, args.domain, args.set), flush=True)
