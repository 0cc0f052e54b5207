"""Feetech's STS servos as a bus sees them: their registers, and the packets that reach those.

A packet is FF FF, an id, the count of the bytes that follow, an instruction, its parameters and
the inverted low byte of the sum from the id on. An answer has an error byte for the instruction.
"""

from collections.abc import Mapping
from typing import Any

HEADER, BROADCAST = b"\xff\xff", 0xFE
PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83


class Servo:
    """The memory of one servo, laid out by rustypot's `definition` of its model.

    Registers are little-endian, and a signed one has a magnitude and a sign bit. They are read and
    set by name, as in `servo["goal_position"]`.
    """

    def __init__(self, definition: Any, **values: int) -> None:
        self._registers = {each.name: each for each in definition.registers()}
        self._memory = bytearray(256)
        for name, value in values.items():
            self[name] = value

    def __getitem__(self, name: str) -> int:
        register = self._registers[name]
        raw = int.from_bytes(self.read(register.addr, register.size), "little")
        sign = 1 << register.sign_bit if register.sign_bit else 0
        return -(raw ^ sign) if raw & sign else raw

    def __setitem__(self, name: str, value: int) -> None:
        register = self._registers[name]
        raw = -value | 1 << register.sign_bit if value < 0 else value
        start, size = register.addr, register.size
        self._memory[start : start + size] = raw.to_bytes(size, "little")

    @property
    def target(self) -> int | None:
        """The encoder step that it drives to, or None while its torque is off."""
        goal = max(self["goal_position"], self["min_position_limit"])
        return min(goal, self["max_position_limit"]) if self["torque_enable"] else None

    def address(self, name: str) -> int:
        return self._registers[name].addr

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._memory[address : address + size])

    def write(self, address: int, data: bytes) -> None:
        """Take bytes from the bus. A new goal also switches the torque on."""
        self._memory[address : address + len(data)] = data
        if address <= self.address("goal_position") < address + len(data):
            self["torque_enable"] = 1


def packet(servo: int, code: int, parameters: bytes = b"") -> bytes:
    """The packet to or from a servo, with an instruction or an error `code`."""
    body = bytes([servo, len(parameters) + 2, code]) + parameters
    return HEADER + body + bytes([~sum(body) & 0xFF])


def take_packet(buffer: bytearray) -> tuple[int, int, bytes] | None:
    """Remove the first whole packet and the noise before it. Returns id, code and parameters."""
    while (start := buffer.find(HEADER)) >= 0:
        del buffer[:start]
        if len(buffer) < 4:
            return None
        servo, size = buffer[2], buffer[3] + 4
        if servo != 0xFF and size >= 6:
            if len(buffer) < size:
                return None
            if sum(buffer[2:size]) & 0xFF == 0xFF:
                found = servo, buffer[4], bytes(buffer[5 : size - 1])
                del buffer[:size]
                return found
        del buffer[0]
    del buffer[:-1]
    return None


def answer(servos: Mapping[int, Servo], to: int, instruction: int, parameters: bytes) -> bytes:
    """Carry an instruction out on the servos of a bus, by id, and return all that they answer."""
    if instruction == PING:
        return packet(to, 0) if to in servos else b""
    if len(parameters) < 2:
        return b""
    address, size = parameters[:2]
    if instruction in (READ, SYNC_READ):
        ids = [k for k in (parameters[2:] if instruction == SYNC_READ else [to]) if k in servos]
        return b"".join(packet(k, 0, servos[k].read(address, min(size, 253))) for k in ids)
    if instruction == WRITE:
        for k in servos.keys() if to == BROADCAST else servos.keys() & {to}:
            servos[k].write(address, parameters[1:])
        return packet(to, 0) if to in servos else b""
    if instruction == SYNC_WRITE:
        for start in range(2, len(parameters) - size, size + 1):
            if parameters[start] in servos:
                servos[parameters[start]].write(address, parameters[start + 1 : start + 1 + size])
    return b""
