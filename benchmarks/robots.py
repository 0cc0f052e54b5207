"""The MJCF and PPO studies, each beside its nominal policy and `check`'s estimate."""

import argparse
import math

from machine import describe, run

from sim2real import Study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["cartpole/npdr", "hopper/bayrn", "ball-in-cup/npdr", "furuta/ppo"]
    parser.add_argument("studies", nargs="*", default=usual)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    print(describe())
    for name in options.studies:
        low, high = Study.load(name).check()["estimate"]["seconds"] or (math.nan, math.nan)
        print(f"{name}: check expects {low:.0f} to {high:.0f} s")
        for seed in options.seeds:
            s = run("run", name, "--seed", str(seed))
            scores = [
                "{mean:.0f} ({low:.0f} to {high:.0f}), {successes} of {episodes}".format(**s[role])
                for role in ("policy", "baseline")
            ]
            print(
                f"  seed {seed}: final {scores[0]}; nominal {scores[1]}; "
                f"{s['target_episodes']} target episodes, {s['wall']:.0f} s, "
                f"{s['cpu']:.0f} CPU s",
                flush=True,
            )
