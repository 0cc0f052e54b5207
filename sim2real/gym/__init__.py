"""Our envs as Gymnasium envs, and Stable-Baselines3 actors as our policies.

Importing this registers each bundled env, as `sim2real/<Name>-v0`. `sim2real.gym.sb3` is apart,
since it needs Stable-Baselines3.
"""

import gymnasium

from sim2real.env.folders import bundled_envs
from sim2real.gym.envs import GymEnv, GymVectorEnv

__all__ = ["GymEnv", "GymVectorEnv"]

for _name in bundled_envs():
    gymnasium.register(
        f"sim2real/{_name.title().replace('-', '')}-v0",
        entry_point="sim2real.gym:GymEnv",
        vector_entry_point="sim2real.gym:GymVectorEnv",
        kwargs={"env": _name},
    )
