"""From the Go2's model file to a walk: `new --task walk`, then `run`, with an empty cache.

The last seed's policy also drives the plain model from its C export. Then Stable-Baselines3 gets
as long on the same task, which needs the `benchmarks` extra.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from machine import COMMAND, ROBOTS, describe
from plain_walk import ExportedWalker

from sim2real import Env, Episode, Run, Study, open_run
from sim2real.policies import Policy
from sim2real.simulators import simulator_for
from sim2real.targets import HeldOut, play
from sim2real.targets.plants import detailed

SCENE = ROBOTS / "go2/scene.xml"
EPISODES = 20


def learn(folder: Path, seed: int) -> tuple[Run, float]:
    """The run, and the seconds that both commands took."""
    start, cache = time.perf_counter(), ["env", f"SIM2REAL_CACHE={folder / 'cache'}", *COMMAND]
    for words in (
        ["new", folder / "go2", "--mjcf", SCENE, "--task", "walk"],
        ["run", folder / "go2", f"--seed={seed}", "--out", folder / "run"],
    ):
        subprocess.run([*cache, *map(str, words)], check=True, capture_output=True)
    return open_run(folder / "run"), time.perf_counter() - start


def judged(episodes: Sequence[Episode]) -> str:
    errors = [e.columns["mean_speed_error"][-1] * 500 / len(e.columns["time"]) for e in episodes]
    successes, falls = (
        sum(bool(e.success) for e in episodes),
        sum(e.outcome != "complete" for e in episodes),
    )
    counts = f"{successes} of {len(episodes)} succeed, {falls} fall"
    return f"speed error {np.mean(errors):.3f} m/s, {counts}"


def gait(study: Study, episodes: Sequence[Episode]) -> str:
    """How high the feet swing, how long they stand, and how much of the targets' motion is fast."""
    env, heights, fast = study.env, [], []
    for columns in (episode.columns for episode in episodes if episode.outcome == "complete"):
        slope = {f"true.{name}": env.nominal[name] for name in env.truths if name in env.nominal}
        heights.append(list(env.graphs["critic"]({**columns, **slope}).values())[-4:])
        targets = np.array([columns[action.name][50:-1] for action in env.actions])
        power = (abs(np.fft.rfft(targets)) ** 2).sum(axis=0)[1:]
        fast.append(power[np.fft.rfftfreq(targets.shape[1], env.dt)[1:] > 12].sum() / power.sum())
    feet = np.array(heights)[..., 1:].reshape(len(heights), 4, -1, 20)  # by stride
    peaks = 100 * np.quantile(feet.max(axis=-1), [0.05, 0.5])
    return (
        f"feet lift {peaks[1]:.1f} cm (95% over {peaks[0]:.1f}) and stand "
        f"{(feet < 0.002).mean():.0%} of the time; "
        f"{np.mean(fast):.1%} of the targets' variance is over 12 Hz"
    )


def exported(run: Run, study: Study, folder: Path) -> str:
    """The C export on the untouched model, beside Python on a twin that is just as nominal."""
    env, walker = study.env, ExportedWalker(run, folder, SCENE, kp=25.0, kd=0.5)
    walks = [walker.walk(env.draw_inputs(1, k)[0, :-1]) for k in range(EPISODES)]
    assert env.twin
    calm = {name: env.parameter(name).nominal for name in env.twin.parameters} | {"push.*": 0.0}
    calm |= {name: x for name, x in env.nominal.items() if name.endswith(".friction")}
    python = [play(HeldOut(parameters=calm), env, run.policy, k, k) for k in range(EPISODES)]
    return (
        f"C from {walker.about['inputs']['readings']['size']} readings: speed error "
        f"{np.mean([w.error for w in walks]):.3f} m/s, {sum(w.fell for w in walks)} fall\n"
        f"Python: {judged(python)}"
    )


def peer(study: Study, env: Env, seconds: float) -> tuple[Policy, float]:
    """Its policy after so long, and its samples a second.

    It has our settings but no critic of the true state, and steps `env` in MuJoCo as one batch.
    """
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecNormalize

    from sim2real.gym.sb3 import BatchedVecEnv, to_policy

    torch.set_num_threads(1)
    ours, simulator = study.learner, simulator_for(env.without_twin(), engine="mujoco")
    copies = VecNormalize(BatchedVecEnv(simulator, study.prior, ours.lanes), gamma=ours.discount)
    network = {
        "net_arch": ours.hidden,
        "activation_fn": torch.nn.ReLU,
        "log_std_init": np.log(ours.sigma),
    }
    options = {"n_steps": ours.segment, "batch_size": ours.lanes * ours.segment // ours.minibatches}
    options |= {"n_epochs": ours.epochs, "gamma": ours.discount, "gae_lambda": ours.gae_lambda}
    model = PPO("MlpPolicy", copies, 1e-3, policy_kwargs=network, seed=0, device="cpu", **options)
    start = time.perf_counter()
    model.learn(10**9, lambda *_: time.perf_counter() - start < seconds)
    return to_policy(model, study.env, copies), model.num_timesteps / (time.perf_counter() - start)


def rival(study: Study, env: Env, seconds: float) -> str:
    policy, rate = peer(study, env, seconds)
    episodes = [play(study.target, study.env, policy, k, k) for k in range(EPISODES)]
    return f"{rate:,.0f} samples/s, {judged(episodes)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()
    print(describe(), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        root, walls = arguments.out or Path(scratch), []
        for seed in arguments.seeds:
            run, wall = learn(root / str(seed), seed)
            study, episodes = Study.of(run), list(run.episodes.values())
            training = json.loads((run.folder / "journal/start/train.json").read_text())["seconds"]
            rate = study.learner.steps / training
            print(f"seed {seed}: {wall:.0f} s, {rate:,.0f} samples/s, {judged(episodes)}")
            print(f"  {gait(study, episodes)}", flush=True)
            walls.append(wall)
        print(exported(run, study, root), flush=True)
        for model, env in {"as written": detailed(study.env), "simplified": study.env}.items():
            print(f"Stable-Baselines3, model {model}: {rival(study, env, np.median(walls))}")
