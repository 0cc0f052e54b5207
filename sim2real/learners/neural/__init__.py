"""What PPO and DQN share: their options, the loop over updates, and networks in torch.

`modules` imports torch, so a learner imports it only when it trains.
"""
