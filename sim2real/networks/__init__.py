"""Neural networks: the one forward pass, the back ends that it runs on, and AdamW.

Only `optimiser` imports torch.
"""
