"""PPO (Schulman et al., 2017).

`options` holds the options and `learner` the learner. `trainer` makes one update after another to
an `agent`, on batches from `sampling`. A plain agent is `dense`, in NumPy. Any other is `general`,
the only module here that imports torch.
"""
