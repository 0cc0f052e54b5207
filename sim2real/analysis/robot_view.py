"""The robot in an animation: its env's drawing, or its MJCF model as MuJoCo renders it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sim2real.analysis.signals import PlottedEpisode
from sim2real.analysis.style import GREY
from sim2real.base import storage
from sim2real.domain.space import Array
from sim2real.env.truth import TRUE
from sim2real.errors import InputError, require
from sim2real.graph import Graph
from sim2real.runs import Run
from sim2real.runs.folder import MANIFEST

Animated: TypeAlias = tuple[Artist, Callable[[Any], object], Any]
"""An artist that moves, its setter, and the setter's argument for each frame."""

RobotView: TypeAlias = Callable[[Axes], list[Animated]]
"""Draws the robot of one episode in its axes, and returns what moves."""

_Drawing: TypeAlias = list[tuple[Array, bool]]
"""Each line's (frames, points, 2) coordinates, and whether it depends on any signal."""

RENDER_SECONDS = 300

_LIMB: dict[str, Any] = {"marker": "o", "ms": 7, "mfc": "white", "mew": 2, "lw": 4}


class NotRendered(InputError):
    """The run has a model, but this machine cannot show it."""


def prepare(run: Run, shown: Sequence[PlottedEpisode], rows: Sequence[Any]) -> list[RobotView]:
    """A view of the robot for each episode.

    `rows` has each episode's row for every frame. An `InputError` says why there can be no robot.
    """
    scene = run.provenance.get("scene", {})
    require(scene, "an older release made the run. Repeat its command, which redoes no step.")
    poses = [
        {name: values[at] for name, values in _with_hidden(each.episode.columns).items()}
        for each, at in zip(shown, rows, strict=True)
    ]
    if "drawing" in scene:
        with storage.reading(run.folder / MANIFEST):
            graph = Graph.from_json(json.loads(scene["drawing"]))
        drawings = [_lines(graph, pose) for pose in poses]
        draw = partial(_draw_lines, _limits(drawings))
        return [partial(draw, lines, e.colour) for lines, e in zip(drawings, shown, strict=True)]
    require("model" in scene, "its env has neither a `drawing` nor an MJCF model.")
    return [partial(_draw_video, video) for video in _render(run.folder, scene["model"], poses)]


def _with_hidden(columns: Mapping[str, Array]) -> dict[str, Array]:
    """The columns, with a twin's true states in place of those that have no readings."""
    return {name.removeprefix(TRUE): values for name, values in columns.items()} | dict(columns)


def _lines(graph: Graph, pose: Mapping[str, Array]) -> _Drawing:
    """The env's drawing, a `graph`, at the signals of each frame."""
    missing = [name for name in graph.reads if name not in pose]
    require(not missing, f"its drawing needs {', '.join(missing)}, which an episode lacks.")
    lines: dict[str, list[Any]] = {}
    for name, value in graph(pose).items():
        lines.setdefault(name.partition(".")[0], []).append(value)
    count, found = len(pose["time"]), []
    for values in lines.values():
        points = np.stack([np.broadcast_to(v, count) for v in values], 1).reshape(count, -1, 2)
        found.append((points, any(np.ndim(v) for v in values)))
    return found


def _limits(drawings: Sequence[_Drawing]) -> Array:
    """The (low, high) ends of x and of y that hold every frame of every drawing."""
    every = np.concatenate([line.reshape(-1, 2) for lines in drawings for line, _ in lines])
    low, high = np.ma.masked_invalid(every).min(0), np.ma.masked_invalid(every).max(0)
    margin = 0.08 * (high - low).max() or 1
    return np.ma.column_stack([low - margin, high + margin])


def _draw_lines(limits: Array, lines: _Drawing, colour: str, axes: Axes) -> list[Animated]:
    animated: list[Animated] = []
    for points, moves in lines:
        look = _LIMB | {"color": colour} if moves else {"color": GREY, "lw": 1.5}
        (line,) = axes.plot(*points[0].T, **look)
        if moves:
            animated.append((line, line.set_data, points.transpose(0, 2, 1)))
    axes.set(xlim=limits[0], ylim=limits[1])
    return animated


def _draw_video(video: Any, axes: Axes) -> list[Animated]:
    image = axes.imshow(video[0], interpolation="nearest")
    return [(image, image.set_data, video)]


def _render(folder: Path, model: Mapping[str, Any], poses: Sequence[Mapping[str, Array]]) -> Any:
    """RGB frames of shape (episodes, frames, height, width, 3).

    Another process renders them, since a failed start of OpenGL can end or spoil the one that
    tries.
    """
    places = [folder / model["file_from_run"], Path(model["file"])] if "file" in model else []
    source = next((str(file.resolve()) for file in places if file.is_file()), model.get("text"))
    if source is None:
        raise NotRendered(f"its model {places[-1]} is gone. Put it back.")
    joints = model["qpos"]
    require(any(name in poses[0] for name in joints), "its episodes hold no joint positions.")
    qpos = [
        np.transpose([pose.get(n, np.full_like(pose["time"], q)) for n, q in joints.items()])
        for pose in poses
    ]
    backends = ["egl", "osmesa", "glfw"] if sys.platform == "linux" else [""]
    causes = []
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch, "poses.npz"), source=source, qpos=qpos)
        for backend in [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else backends:
            if (cause := _try_backend(scratch, backend)) is None:
                return np.load(Path(scratch, "frames.npy"))
            causes.append(f"{backend or 'default'}: {cause}")
    raise NotRendered(
        "MuJoCo could not render with OpenGL. On Linux without a screen, install OSMesa "
        f"(`apt install libosmesa6`) and leave MUJOCO_GL unset. It tried {'; '.join(causes)}."
    )


def _try_backend(scratch: str, backend: str) -> str | None:
    """Run `render.py` in the folder `scratch`. It returns why that failed, or None."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("render.py"))]
    environment = {k: v for k, v in os.environ.items() if k != "PYOPENGL_PLATFORM"}
    try:
        done = subprocess.run(
            command,
            cwd=scratch,
            env=environment | {"MUJOCO_GL": backend},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=RENDER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no result in {RENDER_SECONDS} s"
    if done.returncode == 3:
        raise NotRendered(f"its model cannot be used: {done.stdout.strip()}")
    cause = done.stdout.strip()[-120:] or f"exit status {done.returncode}"
    return cause if done.returncode else None
