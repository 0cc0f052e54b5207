"""The twin's bus protocol, which needs no LeRobot."""

from functools import partial
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from sim2real.targets.lerobot.feetech import Servo, answer, packet, take_packet

TABLE = [("torque_enable", 40, 1, None), ("goal_position", 42, 2, 15), ("position", 56, 2, 15)]
STS = SimpleNamespace(
    registers=lambda: [SimpleNamespace(name=n, addr=a, size=s, sign_bit=b) for n, a, s, b in TABLE]
)


def test_packets_that_rustypot_sent_are_carried_out():
    servos = {1: Servo(STS, position=1304), 2: Servo(STS)}
    write, read = "ff ff fe 0a 83 2a 02 01 05 00 02 06 80 ba", "ff ff fe 06 82 38 02 01 02 3c"
    buffer = bytearray.fromhex(f"{write} {read}")
    assert answer(servos, *take_packet(buffer)) == b""
    assert [servo["goal_position"] for servo in servos.values()] == [5, -6]
    said = answer(servos, *take_packet(buffer))
    assert said.hex(" ") == "ff ff 01 04 00 18 05 dd ff ff 02 04 00 00 00 f9"


@given(
    st.lists(st.tuples(st.integers(0, 254), st.integers(0, 255), st.binary(max_size=20))),
    st.lists(st.integers(0, 254), max_size=4).map(bytes),
    st.integers(1, 9),
)
def test_packets_are_found_between_noise_however_the_bytes_arrive(requests, noise, size):
    data = b"".join(noise + packet(*request) for request in requests)
    buffer, found = bytearray(), []
    for start in range(0, len(data), size):
        buffer += data[start : start + size]
        found += iter(partial(take_packet, buffer), None)
    assert found == requests


def test_a_packet_with_a_wrong_checksum_is_dropped():
    buffer = bytearray.fromhex("ff ff 01 04 03 28 00 ce ff ff 01 02 01 fb")
    assert take_packet(buffer) == (1, 1, b"")


@given(st.sampled_from([1, 254]), st.sampled_from([1, 2, 3, 9, 0x82, 0x83]), st.binary(max_size=9))
def test_any_request_gets_whole_packets_or_silence(to, instruction, parameters):
    buffer = bytearray(answer({1: Servo(STS)}, to, instruction, parameters))
    assert all(found[:2] == (1, 0) for found in iter(lambda: take_packet(buffer), None))
    assert not buffer
