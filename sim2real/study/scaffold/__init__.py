"""A new env folder around a user's model, with a study that runs as it is.

`folder` copies the model and writes the files. `placeholder`, `reach` and `walk` each give the
texts for one task. `arm` gathers what `reach` needs from `tip`, `drives`, `planning` and `loops`,
and `walker` what `walk` needs from `legs`, `feet`, `stance` and `gains`.
"""
