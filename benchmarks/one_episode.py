"""How often `furuta/npdr` transfers from a single target episode."""

import argparse

from machine import describe, run

GOAL = 500

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    seeds, reached = parser.parse_args().seeds, 0
    print(describe())
    for seed in seeds:
        s = run("run", "furuta/npdr", "--set=target.episodes=1", f"--seed={seed}")
        reached += s["policy"]["mean"] >= GOAL
        times = f"{s['wall']:.0f} s, {s['cpu']:.0f} CPU s"
        print(f"seed {seed}: return {s['policy']['mean']:.0f}, {times}", flush=True)
    print(f"{reached} of {len(seeds)} reach {GOAL}.")
