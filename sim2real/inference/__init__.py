"""What recordings say about a simulator's parameters.

`series` and `windows` cut recordings into pieces to replay, and `evidence` weighs the errors and
finds the best fit. A round of neural posterior estimation draws from a `proposal`, adds `noise`,
takes `summaries` and fits a `density`. `diagnostics`, `misfit` and `scoring` judge the result.
The summary `seq2seq` has its network in `recurrent`, and its losses in `training`.
"""
