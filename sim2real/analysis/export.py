"""Exporting from a run: its policy as ONNX or C, and its episodes as CSV."""

from functools import partial
from pathlib import Path
from typing import Any

from sim2real.base import outputs, storage
from sim2real.env import load_env
from sim2real.env.fingerprint import fingerprint
from sim2real.env.rules import Rules
from sim2real.episodes import Episode
from sim2real.errors import InputError, require
from sim2real.export import DeploymentSpec, write_policy
from sim2real.export.deployment import ENV_PARTS
from sim2real.logs import write_csv
from sim2real.policies import load_policy
from sim2real.policies.files import POLICY_FILE
from sim2real.runs import Run
from sim2real.runs.folder import MANIFEST, read_manifest


def export_episodes(run: Run, folder: str | Path) -> list[Path]:
    """Each target episode that has columns, as a CSV file named after its step.

    If one of these names is taken by a file with other content, nothing is written.
    """
    files = {
        storage.expanded(folder) / f"{name.replace('/', '-')}.csv": episode
        for name, episode in run.episodes.items()
        if episode.columns
    }
    require(files, f"{run.folder} has no target episode with recorded signals.")
    for file, episode in files.items():
        outputs.check_place(file, "export of this episode", partial(_holds, episode, file))
    for file, episode in files.items():
        write_csv(episode, file)
    return list(files)


def _holds(episode: Episode, file: Path, data: bytes) -> bool:
    return data == outputs.content_of(partial(write_csv, episode), file)


def export_policy(
    source: Run | str | Path, format: str, out: str | Path, *, raw: bool = False
) -> dict[str, Any]:
    """Write a policy as an ONNX model or as one C99 file, to run without sim2real.

    Networks, recurrent networks, an env's controllers, movement primitives and chirps can be
    exported. The file is called once per control step. It gives the `action`, and the `command` to
    send after increments, slew limits and the soft walls that the run began with. It tells when
    one of the run's state limits is left. Without `raw`, it has only the walls and limits on bare
    entries of the observation, and warns of the others. Timing, calibration, the env's failure test
    and the safe command after an episode are left to you.

    A run stores what an export needs of its env. For an older run, the env is loaded and checked
    against the run's digests. If it is gone or has changed, or if the policy's file is outside its
    run, the export takes the observation and gives only the `action`.

    Args:
        source: A run, its folder, or a policy's file.
        format: `"onnx"` or `"c"`.
        out: The file to write. An earlier export there is replaced.
        raw: Whether the file takes the measured states and the env's inputs, with the velocity
            filter and the observation built in. Otherwise it takes the observation.

    Returns:
        A description of the `file`: its `inputs` and `outputs` with names, units and limits, its
            `rate` in Hz, its `dtype`, any `rules` that it applies, and what is `left_out`.

    Raises:
        InputError: If there is no such policy, its class is your own or a subclass, the format is
            unknown, `out` is a file other than an export, or `raw` is asked for without the run's
            env.
    """
    if not isinstance(source, Run | str | Path):
        return write_policy(source, None, format, out, raw=raw)
    path = source.folder if isinstance(source, Run) else storage.expanded(source)
    folder, spec, notes = _run_of(path), None, []
    require(path.exists(), f"there is no run folder or policy file {path}. Check the path.")
    if folder and path.is_dir():
        _refuse_own_kind(folder)
    policy = load_policy(path)
    try:
        found = _deployment_spec(folder) if folder else None
        if found:
            policy.interface.check_matches(found.interface)
        spec = found
    except InputError as error:
        require(not raw, f"a raw export needs the env of {folder}, but {error}")
        notes = [f"The run's env could not be used: {error}"]
    written = write_policy(policy, spec, format, out, raw=raw)
    return written | {"left_out": [*notes, *written["left_out"]]}


def _run_of(path: Path) -> Path | None:
    """The run that `path` is, or that stored it as its answer or under policies/."""
    path = path.absolute()
    homes = [path, *[path.parent] * (path.name == POLICY_FILE)]
    homes += [parent.parent for parent in path.parents if parent.name == "policies"]
    return next((home for home in homes if (home / MANIFEST).is_file()), None)


def _refuse_own_kind(folder: Path) -> None:
    """Refuse a run whose policies are of its learner's own kind."""
    if not (folder / POLICY_FILE).exists() and any(folder.glob("policies/**/*.files")):
        raise InputError(
            f"the policies of the learner {read_manifest(folder)['study']['learner']['name']} "
            "cannot be exported, since their code is not known to sim2real. It has saved them "
            f"under {folder / 'policies'}; use that learner's own exporter."
        )


def _deployment_spec(folder: Path) -> DeploymentSpec:
    """The one that the run stores, or for an older run, that of its env if this is unchanged."""
    manifest = read_manifest(folder)
    if "wiring" in manifest:
        with storage.reading(folder / MANIFEST):
            return DeploymentSpec.from_json(manifest["wiring"])
    # The env may have moved with the run, or stayed.
    name, moved = manifest["study"]["env"], folder / manifest["base_from_run"]
    env = load_env(name, moved if (moved / name / "env.py").is_file() else Path(manifest["base"]))
    now = fingerprint(env)
    changed = [part for part in ENV_PARTS if now.get(part) != manifest["env"].get(part)]
    require(
        not changed,
        f"the env has changed since the run, in: {', '.join(changed)}. Undo the change.",
    )
    return DeploymentSpec.of(Rules().imposed_on(env))  # it was trained under none
