"""Quanser's TCP bridge: big-endian float64s with no framing, the commands out and a frame back."""

import socket
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from statistics import median
from time import perf_counter
from typing import ClassVar

from pydantic import Field

from sim2real.base.options import Options
from sim2real.env import Env
from sim2real.env.control_step import RUNAWAY
from sim2real.errors import TargetFault, require, unknown
from sim2real.targets.quanser_speeds import SpeedCheck
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.readings import checked_number

PORT, RATES = 9095, (100, 250, 500)

CONNECT = 5.0
"""Seconds for the bridge to accept, and as many for its first frame."""

QUIET = 0.1
"""A bridge that sends nothing for so many seconds is waiting for a command."""

SPAN = 0.15
"""Seconds over which the rate is measured, several times, since frames may come in batches."""

SKIPPED = 4
"""After a pause of so many frames, a bridge that answers each command may have left some out."""

UNALIGNED = 8
"""A stream has slipped if so many reads in a row end at the same place within a frame."""

AGAIN = "Then run the same command again."


class Quanser(Options):
    """A robot behind Quanser's TCP bridge, or `sim2real serve`.

    The client writes each action as a big-endian float64, and reads one frame of them. The bridge
    sets the pace, and a faster one gets each command for whole frames. Velocities come from the
    env's own filter: the bridge's speeds only serve to detect a frozen frame, a wrong layout or a
    wrong rate. Every option may change within a run.
    """

    connection: ClassVar[tuple[str, ...]] = ("host", "port", "check_rate", "rate", "frame")

    host: str | None = Field(default=None, min_length=1)
    """The bridge's address. It is required when this is the study's target."""
    port: int = Field(default=PORT, ge=1, le=65_535)
    """The bridge's TCP port."""
    check_rate: bool = True
    """Measure the frame rate, and refuse one that is 15% off or no whole multiple of the env's.
    Set it to false for a bridge in lock step."""
    rate: float | None = Field(default=None, gt=0, le=100_000)
    """Frames a second, a whole multiple of the env's rate. By default it is measured, and must be
    100, 250, 500 or the env's. In lock step the default is the env's `sensor_rate`."""
    frame: int | list[str] | None = None
    """What a frame holds, by default all of the env's signals. Give how many of them, such as 2
    for an older bridge, or their names in order, with `""` for an unused entry."""

    def check(self, env: Env) -> None:
        """Check the options against an env, without connecting.

        Args:
            env: The study's env.

        Raises:
            InputError: If the host is missing, the frame or the rate does not suit the env, or
                an action's `safe` is no number.
        """
        require(self.host, 'host is missing. Give the bridge\'s address, as in host = "127.0.0.1".')
        layout(env, self.frame)
        frames = (self.rate or env.rate) / env.rate
        require(
            frames >= 1 and abs(frames - round(frames)) < 1e-9,
            f"rate must be a whole multiple of the env's {env.rate:g} Hz, not {self.rate}.",
        )
        for action in env.actions:
            require(
                not isinstance(action.safe, str),
                f"the bridge can neither hold nor stop {action.name}. Give it a safe value.",
            )

    def adapter(self, env: Env, safety: Safety) -> "Bridge":
        """Make the adapter for one connection.

        Args:
            env: The study's env.
            safety: The study's table `[safety]`.

        Returns:
            An `Adapter` that is not connected yet.
        """
        return Bridge(self, env, safety)


def layout(env: Env, frame: int | Sequence[str] | None) -> list[str]:
    """The names of a frame's entries, for a value of `Quanser.frame`."""
    if frame is None or isinstance(frame, int):
        count = len(env.signals) if frame is None else frame
        require(
            1 <= count <= len(env.signals),
            f'frame must be 1 to {len(env.signals)}, or a list of names with "" for the unused.',
        )
        frame = env.signals[:count]
    for name in filter(None, frame):
        require(name in env.signals, f"frame: {unknown('signal', name, env.signals)}")
        require(frame.count(name) == 1, f"frame names {name} twice.")
    missing = [state.name for state in env.measured if state.name not in frame]
    require(not missing, f"frame must hold every measured state. Add {', '.join(missing)}.")
    return list(frame)


class Bridge:
    """The `Adapter`. The bridge sets the pace, so it never waits, and counts time in frames."""

    def __init__(self, options: Quanser, env: Env, safety: Safety) -> None:
        self._options, self._env, self._safety = options, env, safety
        self._address = options.host, options.port
        self._place = f"the bridge at {options.host}:{options.port}"
        self._names = layout(env, options.frame)
        self._actions = [action.name for action in env.actions]
        self._frame = struct.Struct(f">{len(self._names)}d")
        self._command = struct.Struct(f">{len(env.actions)}d")
        self._safe = self._command.pack(*(action.safe for action in env.actions))
        self.check_rate = options.check_rate
        self.rate = options.rate or env.sensor_rate or env.rate
        self._buffer, self._socket = bytearray(), socket.socket()
        self._count = self._unaligned = self._excess = 0
        self._clock, self._trusted = perf_counter(), True

    def connect(self) -> None:
        self._socket.close()
        try:
            self._socket = socket.create_connection(self._address, CONNECT)
        except (OSError, UnicodeError) as error:
            raise TargetFault(
                f"cannot connect to {self._place}: {getattr(error, 'strerror', None) or error}. "
                f"Start it, or mend target.quanser.host and port. {AGAIN}"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send(self._safe)
        self._receive()
        self._check_size()
        self._socket.settimeout(self._safety.timeout)
        self._skip_backlog()
        if self.check_rate:
            self._measure_rate()
        self._speeds = SpeedCheck(self._env, self._names, self.rate, self._safety.stale)

    def reset(self) -> Mapping[str, float]:
        self._skip_backlog()
        self._speeds.restart()
        return self._read(self._safe)

    def step(self, commands: Mapping[str, float], wait: Callable[[], None]) -> Mapping[str, float]:
        reading = self._read(self._command.pack(*map(commands.__getitem__, self._actions)))
        behind = len(self._buffer) // self._frame.size / self.rate
        if self.check_rate and behind > self._safety.stale:
            raise TargetFault(
                f"the readings are stale: {self._place} is {behind:.2g} s ahead. Close other "
                f"programs, or raise safety.stale. {AGAIN}"
            )
        return reading

    def stop(self) -> None:
        self._send(self._safe)

    def close(self) -> None:
        """Drain the socket first: closing on unread frames could drop the last command."""
        with suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.settimeout(QUIET)
            end = perf_counter() + QUIET
            while perf_counter() < end and self._socket.recv(1 << 16):
                pass

    def _read(self, command: bytes) -> dict[str, float]:
        """Send a command, and check the frame that follows it."""
        frame, before = self._exchange(command), self._clock
        self._count, self._clock = self._count + 1, perf_counter()
        reading = dict(zip(self._names, frame, strict=True), time=self._count / self.rate)
        if self._trusted:  # after a fault, the safe command must go out without raising another
            self._trusted = False
            self._check(frame, reading, (self._clock - before) * self.rate)
            self._trusted = True
        return reading

    def _check(self, frame: tuple[float, ...], reading: Mapping[str, float], pause: float) -> None:
        """Raise a `TargetFault` if the stream is corrupt. `pause` is the frames since the last."""
        if self._unaligned > UNALIGNED:
            raise TargetFault(
                f"impossible reading: the data from {self._place} no longer ends where a frame "
                f"does. Restart it, or check target.quanser.frame. {AGAIN}"
            )
        if not sum(map(abs, frame)) < RUNAWAY:
            for name in filter(None, self._names):
                checked_number(reading, name, "step")
        if self.check_rate and pause > SKIPPED:
            self._speeds.restart()
        self._speeds.check(frame)

    def _exchange(self, command: bytes) -> tuple[float, ...]:
        self._send(command)
        while len(self._buffer) < self._frame.size:
            self._receive()
        values = self._frame.unpack_from(self._buffer)
        del self._buffer[: self._frame.size]
        return values

    def _send(self, command: bytes) -> None:
        try:
            self._socket.sendall(command)
        except OSError as error:
            raise self._lost(error) from None

    def _receive(self, within: float | None = None) -> bool:
        """Read into the buffer. Returns whether data came `within` so many seconds.

        Without `within`, the socket's timeout applies, and reaching it is a fault.
        """
        usual = self._socket.gettimeout()
        try:
            if within is not None:
                self._socket.settimeout(within)
            data = self._socket.recv(1 << 16)
        except (TimeoutError, BlockingIOError):
            if within is not None:
                return False
            raise TargetFault(
                f"{self._place} has sent no whole frame for {usual:g} s. Restart it. {AGAIN}"
            ) from None
        except OSError as error:
            raise self._lost(error) from None
        finally:
            if within is not None:
                self._socket.settimeout(usual)
        if not data:
            raise self._lost("it closed the connection")
        self._buffer += data
        before, self._excess = self._excess, len(self._buffer) % self._frame.size
        self._unaligned = self._unaligned + 1 if 0 < self._excess == before else 0
        return True

    def _lost(self, cause: object) -> TargetFault:
        return TargetFault(f"lost {self._place} ({cause}). Restart it. {AGAIN}")

    def _check_size(self) -> None:
        """Check the size of the first frame. That is impossible if the bridge streams."""
        end = perf_counter() + 3 * QUIET
        while self._receive(QUIET):
            if perf_counter() > end:
                return
        if (size := len(self._buffer)) != self._frame.size:
            raise TargetFault(
                f"{self._place} sends frames of {size} bytes, or {size / 8:g} numbers, but "
                f"{len(self._names)} are expected: {', '.join(self._names)}. Set "
                f"target.quanser.frame to their number or their names. {AGAIN}"
            )

    def _skip_backlog(self) -> None:
        """Drop the frames that piled up during training, here and in the bridge's own queue."""
        end, size = perf_counter() + CONNECT, self._frame.size
        while perf_counter() < end:
            self._receive(0.02)
            stale, self._buffer = self._buffer, self._buffer[len(self._buffer) // size * size :]
            if len(stale) <= 4 * size:
                return
        raise TargetFault(f"{self._place} sends frames faster than they can be read. Restart it.")

    def _measure_rate(self) -> None:
        """Set `rate` by the median of several spans, which stalls and joined frames do not move."""
        rates = []
        for _ in range(6):
            start, frames = perf_counter(), 0
            while frames < 12 or perf_counter() < start + SPAN:
                self._exchange(self._safe)
                frames += 1
            rates.append(frames / (perf_counter() - start))
        measured, asked = median(rates[1:]), self._options.rate
        known = [asked] if asked else sorted({*RATES, self._env.rate, self.rate})
        self.rate = min(known, key=lambda rate: abs(measured / rate - 1))
        if abs(measured / self.rate - 1) > 0.15:
            raise TargetFault(
                f"{self._place} sends {measured:.0f} frames a second, not "
                f"{' or '.join(f'{rate:g}' for rate in known)}. Check its rate, and rate and frame "
                f"under [target.quanser]; for lock step, set check_rate = false there. {AGAIN}"
            )
