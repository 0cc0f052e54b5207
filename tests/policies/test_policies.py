from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sim2real import InputError, load_policy, storage
from sim2real.policies import Formula, Network, save_policy

OBSERVATIONS = np.random.default_rng(0).normal(100, 0.01, (5, 3))


@pytest.fixture(scope="module")
def network(reach):
    blank = Network.zeros(reach, [4])
    weights = np.random.default_rng(1).normal(0, 0.3, len(blank.weights))
    return replace(blank, weights=weights, offset=np.full(3, 100.0), scale=np.full(3, 0.01))


def test_a_network_agrees_with_torch(network):
    first, second = (torch.tensor(w) for w in np.split(network.weights, [16]))
    x = torch.tensor((OBSERVATIONS - 100) / 0.01)
    x = torch.nn.functional.linear(x, first.view(4, 4)[:, :3], first.view(4, 4)[:, 3]).tanh()
    expected = 10 * (x @ second[:4] + second[4]).clamp(-1, 1)
    assert network(OBSERVATIONS)[:, 0] == pytest.approx(expected.numpy())


def test_a_file_gives_the_same_actions_for_one_observation_or_many(tmp_path, network, reach):
    for policy in (network, replace(network, activation="softsign"), Formula.of(reach, "pd")):
        save_policy(policy, tmp_path / "p.npz")
        loaded = load_policy(tmp_path / "p.npz")
        assert loaded.interface == policy.interface
        assert loaded(OBSERVATIONS).tolist() == policy(OBSERVATIONS).tolist()
        assert loaded(OBSERVATIONS[2]) == pytest.approx(policy(OBSERVATIONS)[2])


def test_a_wrong_observation_or_env_is_refused(network, furuta):
    with pytest.raises(InputError, match="reads position, speed, goal"):
        network(np.zeros(4))
    with pytest.raises(InputError, match="was made for observations"):
        network.interface.check_fits(furuta)


@given(st.data())
def test_a_damaged_file_is_named_or_still_right(tmp_path, network, data):
    file = tmp_path / "p.npz"
    save_policy(network, file)
    content = bytearray(file.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    file.write_bytes(content[:place] if data.draw(st.booleans()) else content)
    try:
        outcome = load_policy(file)(OBSERVATIONS).tolist() == network(OBSERVATIONS).tolist()
    except InputError as error:
        outcome = str(file) in str(error)
    assert outcome


def test_a_newer_format_is_refused(tmp_path):
    storage.write_npz(tmp_path / "p.npz", {"format": 3}, {})
    with pytest.raises(InputError, match="Upgrade sim2real"):
        load_policy(tmp_path / "p.npz")
