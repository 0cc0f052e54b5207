"""The twin behind the bridge's protocol, for rehearsing with the `quanser` target."""

import math
import select
import socket
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from sim2real.base.seeds import stream
from sim2real.env import Env
from sim2real.errors import InputError, require
from sim2real.targets.quanser import layout
from sim2real.targets.serving import ClientRecord, Fault, PacedTwin, ServeResult, Serving


class TwinServer:
    """Serves one client at a time. Like the real bridge, it keeps the last command afterwards."""

    def __init__(self, env: Env, values: Mapping[str, float], options: Serving, seed: int) -> None:
        require(not (options.lock_step and options.stream), "a lock-step server cannot stream.")
        require(options.stream or options.fault != "join", "joined frames need --stream.")
        self._options, self._rng = options, stream(seed, "serve")
        self._names, paced = layout(env, options.frame), PacedTwin(env, values, options, seed)
        self.rate, self._twin, self._advance = paced.rate, paced.robot, paced.advance
        # Encoders read zero wherever they were at power-up. Only a calibration can undo that.
        positions = [state.name for state in env.measured if not state.rate_of]
        self.offsets = {n: self._rng.uniform(-1, 1) for n in positions if env.hardware.calibrate}
        self._command = struct.Struct(f">{len(env.actions)}d")
        self._fault, self._served, self._frame = options.fault, 0, b""
        self._struck = False
        try:
            family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
            self._listener = socket.create_server((options.host, options.port), family=family)
        except (OSError, TypeError) as error:
            raise InputError(
                f"cannot listen on {options.host}:{options.port}: {error}. Choose another --port, "
                "or --port 0 for any free one."
            ) from None
        self.port: int = self._listener.getsockname()[1]

    def run(self, say: Callable[[str], object]) -> ServeResult:
        """Serve for `seconds`, or until interrupted. `say` gets a line for each event."""
        options, clients = self._options, []
        self._end = time.perf_counter() + options.seconds
        pace = "in lock step" if options.lock_step else "in real time"
        with self._listener:
            say(
                f"Serving {', '.join(self._names)} at {self.rate:g} Hz {pace} "
                f"on {options.host}:{self.port}"
            )
            while time.perf_counter() < self._end:
                if select.select([self._listener], [], [], 0.1 * options.lock_step)[0]:
                    clients.append(self._serve_client(say))
                elif not options.lock_step:
                    self._advance()
        return {"port": self.port, "rate": self.rate, "clients": clients}

    def _serve_client(self, say: Callable[[str], object]) -> ClientRecord:
        record = ClientRecord(frames=0, largest=0.0, last=())
        try:
            with suppress(OSError), self._listener.accept()[0] as client:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.settimeout(self._options.seconds)
                self._exchange(client, record)
        finally:
            self._fault = None if self._active_fault else self._fault
            last = ", ".join(f"{value:g}" for value in record["last"]) or "none"
            say(
                f"A client left after {record['frames']} frames: "
                f"largest command {record['largest']:g}, last {last}"
            )
        return record

    def _exchange(self, client: socket.socket, record: ClientRecord) -> None:
        """Apply commands and send frames, until the client leaves or the time is up."""
        options, twin, size = self._options, self._twin, self._command.size
        incoming = outgoing = b""
        while time.perf_counter() < self._end:
            # In real time, a command that comes early enough acts throughout its frame.
            patience = 0.1 if options.lock_step else 0.7 / self.rate
            if select.select([client], [], [], patience)[0]:
                if not (data := client.recv(1 << 16)):
                    return
                incoming += data
            asked = len(incoming) // size
            for values in self._command.iter_unpack(incoming[: asked * size]):
                record["last"] = values
                record["largest"] = max(record["largest"], *map(abs, values))
                twin.commands = dict(zip(twin.commands, values, strict=True))
                if options.lock_step:
                    self._advance()
                    outgoing = self._answer(client, outgoing, record)
            incoming = incoming[asked * size :]
            if not options.lock_step:
                self._advance()
                if asked or options.stream:
                    outgoing = self._answer(client, outgoing, record)

    @property
    def _active_fault(self) -> Fault | None:
        return self._fault if self._served >= self._options.after * self.rate else None

    def _answer(self, client: socket.socket, unsent: bytes, record: ClientRecord) -> bytes:
        """Send a frame, spoilt by the fault if that is active. Returns the bytes held back."""
        fault, signals = self._active_fault, self._twin.signals
        self._served, record["frames"] = self._served + 1, record["frames"] + 1
        if fault != "freeze" or not self._frame:
            values = [signals[name] + self.offsets.get(name, 0.0) for name in self._names]
            self._frame = self._packed(values, fault)
        if fault == "vanish":
            raise ConnectionAbortedError
        if self._options.jitter:
            time.sleep(self._rng.uniform(0, self._options.jitter))
        data = b"" if fault == "silent" else unsent + self._frame
        if fault == "join" and len(data) < 2 * len(self._frame):
            return data
        if fault == "split":
            cut = self._rng.integers(1, len(data))
            client.sendall(data[:cut])
            time.sleep(1e-4)
            data = data[cut:]
        client.sendall(data)
        return b""

    def _packed(self, values: list[float], fault: Fault | None) -> bytes:
        """A frame's bytes. A slip, stray bytes and a spike happen once, in the fault's first."""
        rng, first = self._rng, fault is not None and not self._struck
        self._struck |= first
        if fault == "nan":
            values[0] = math.nan
        if fault == "spike" and first:
            values[rng.integers(len(values))] += rng.choice([-3, 3]) * 10 ** rng.exponential(3)
        frame = struct.pack(f"{'<' if fault == 'swap' else '>'}{len(values)}d", *values)
        if fault == "slip" and first:
            return frame[-8:] + frame
        return rng.bytes(int(rng.integers(1, 8))) + frame if fault == "stray" and first else frame
