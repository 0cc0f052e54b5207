"""Deep Q-learning, double and dueling.

`settings` holds the options and `learner` is the learner. `trainer` makes one update after another
to an `agent`, from a `replay` memory. Only `trainer` and `agent` import torch.
"""
