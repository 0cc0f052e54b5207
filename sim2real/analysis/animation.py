"""Recorded target episodes side by side, as a GIF."""

import base64
import html
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from sim2real.analysis import robot_view, signals, style
from sim2real.analysis.style import Block
from sim2real.base import storage
from sim2real.domain.space import Array
from sim2real.errors import InputError, require
from sim2real.runs import Run

FRAME_MS = 50
MOST_FRAMES = 200
MOST_EPISODES = 4


@dataclass(frozen=True)
class Animation:
    """What `animation` returns. It plays in a notebook."""

    gif: bytes = field(repr=False)
    """The content of the GIF file."""
    note: str = ""
    """Why it shows moving traces in place of the robot. It is empty if the robot is shown."""

    def save(self, file: str | Path) -> None:
        """Write the GIF.

        Args:
            file: A path that ends in `.gif`. A file that is there is replaced.

        Raises:
            InputError: If it has another suffix.
        """
        style.check_suffix(file, [".gif"])
        storage.write_bytes(storage.expanded(file), self.gif)

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        note = f"<p>{html.escape(self.note)}</p>" if self.note else ""
        return f'<img src="{source}" alt="Episodes on the target" style="max-width:100%">{note}'


def animation(
    run: Run, file: str | Path | None = None, names: str | Sequence[str] | None = None
) -> Animation:
    """Recorded target episodes side by side, as a GIF.

    By default it shows the nominal and the final policy, or before the verdict the latest two
    episodes. It runs at 20 frames a second. Episodes over 10 s are sped up, and the clock says by
    how much.

    An env with a `drawing` is shown as that stick figure. One with an MJCF model is shown as MuJoCo
    renders the recorded joint positions, from the first camera that is not fixed to the robot, or
    else from the side, following a robot that travels. Shapes are the nominal ones. A hidden joint
    stays at its start, unless the episode is a twin's and holds its true state. An env with
    neither, as with Gymnasium, gets moving traces, and the result's `note` says why.

    MuJoCo renders in a process of its own, with the backend in `MUJOCO_GL` or else, on Linux, the
    first that works of EGL, OSMesa and GLFW. Without a screen or a GPU, `apt install libosmesa6`.
    If none works, or the model's file is gone, you get a warning and the moving traces.

    Args:
        run: Any run with recorded signals.
        file: A `.gif` file to save it as.
        names: Up to four keys of `run.episodes`, to show those instead.

    Returns:
        The GIF, which plays in a notebook.

    Raises:
        InputError: If `file` has another suffix, over four episodes are named, or one is unknown or
            has no recorded signals.
    """
    if file is not None:
        style.check_suffix(file, [".gif"])
    shown = [each._replace(others=()) for each in signals.choose(run, names, latest=2)]
    require(len(shown) <= MOST_EPISODES, f"name at most {MOST_EPISODES} episodes.")
    clocks = [each.episode.columns["time"] for each in shown]
    start, end = signals.span([each.episode for each in shown])
    needed = max(2, round((end - start) * 1000 / FRAME_MS) + 1)
    times = np.linspace(start, end, min(needed, MOST_FRAMES))
    # An episode that ended early stays at its last pose.
    rows = [np.searchsorted(clock, times + 1e-9, "right").clip(1) - 1 for clock in clocks]

    robots, note = [], ""
    try:
        robots = robot_view.prepare(run, shown, rows)
    except InputError as error:
        note = f"The animation shows traces, not the robot: {error}"
        if isinstance(error, robot_view.NotRendered):
            warnings.warn(note, stacklevel=2)

    columns = signals.at_most(signals.signal_names(shown), 6)
    columns = columns[-1:] if robots else columns
    block = Block(len(columns), 1 if len(columns) <= 2 else 2, 0.8 if robots else 1.1)
    blocks = [Block(len(shown), len(shown), 2.7), block] if robots else [block]
    fig, made = style.panels(None, *blocks, width=max(8, 3 * len(shown)))
    signals.draw(made[-1], block, columns, shown, run.provenance)
    style.add_legend(fig)
    animated = [_revealing(line, times) for axes in made[-1] for line in axes.lines]
    for axes, each, draw_robot in zip(made[0], shown, robots, strict=False):  # if there are robots
        animated += draw_robot(axes)
        axes.set_aspect("equal")
        axes.set_axis_off()
        axes.set_title(each.name, fontsize=11, parse_math=False)
    clock = fig.text(0.98, 0.02, "", ha="right", family="monospace", fontsize=9)
    speed = f" at {needed / len(times):.2g}x" * (needed > 1.05 * len(times))
    animated.append((clock, clock.set_text, [f"{time:.2f} s{speed}" for time in times]))

    result = Animation(_gif(fig, animated, len(times)), note)
    if file is not None:
        result.save(file)
    return result


def _revealing(line: Any, times: Array) -> robot_view.Animated:
    """The line, drawn up to each of `times`."""
    x, y = line.get_data()
    return line, line.set_data, [(x[:end], y[:end]) for end in np.searchsorted(x, times + 1e-9)]


def _gif(fig: Figure, animated: Sequence[robot_view.Animated], count: int) -> bytes:
    """`count` frames. For speed, only what moves is drawn again, and one palette serves all."""
    fig.set_dpi(80)
    canvas = FigureCanvasAgg(fig)
    for artist, _, _ in animated:
        artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(fig.bbox)

    def frame(k: int) -> Image.Image:
        canvas.restore_region(background)
        for artist, update, values in animated:
            update(values[k])
            fig.draw_artist(artist)
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    samples = np.vstack([np.asarray(frame(k)) for k in (0, count // 2, count - 1)])
    palette = Image.fromarray(samples).quantize(255, Image.Quantize.MAXCOVERAGE)
    colours = np.reshape(palette.getpalette() or [], (-1, 3))
    colours[colours.min(axis=1) > 245] = 255  # or the page would be tinted
    palette.putpalette(colours.ravel().tolist())
    frames = (frame(k).quantize(palette=palette, dither=Image.Dither.NONE) for k in range(count))
    buffer, durations = io.BytesIO(), [FRAME_MS] * (count - 1) + [1000]
    options: dict[str, Any] = {"duration": durations, "loop": 0, "optimize": False}
    next(frames).save(buffer, "GIF", save_all=True, append_images=frames, **options)
    return buffer.getvalue()
