"""The parts of learners that train networks by gradients.

`modules`, `trunk` and `optimiser` import torch, so a learner imports them only when it trains.
"""
