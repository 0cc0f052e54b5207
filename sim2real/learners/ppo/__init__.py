"""PPO (Schulman et al., 2017).

`settings` holds the options and `learner` is the learner. `trainer` makes one update after
another to an `agent`, from `advantages`. Only `trainer` and `agent` import torch.
"""
