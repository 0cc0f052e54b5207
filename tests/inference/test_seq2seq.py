"""The recurrent summary: its network, its two trainings, and a posterior made with it."""

import json

import numpy as np
import pytest
import torch
from helpers import FIXTURES, LAG
from scipy.signal import lfilter

from sim2real import InputError, Study
from sim2real.base.options import former_values
from sim2real.base.threads import contained
from sim2real.inference.seq2seq.network import Encoder, Seq2SeqNetwork, floats, whitened
from sim2real.inference.seq2seq.options import Seq2Seq
from sim2real.methods import NPDR
from sim2real.study.components import wrap

COMMANDS = np.random.default_rng(0).standard_normal((8, 5, 1))


@pytest.fixture(autouse=True)
def seeded():
    with contained(0):
        yield


def network(commands=COMMANDS, **options):
    small = Seq2Seq(embedding=8, memory=12, code=4, **options)
    return Seq2SeqNetwork(small, 1, commands, np.ones(commands.shape, bool))


def lagging(n, seed):
    """A gain and a bias, and the states of a first-order lag under them."""
    points = np.random.default_rng(seed).standard_normal((n, 2))
    gain, bias = points.T[..., None, None, None]
    return points, lfilter([0.5], [1, -0.5], gain * COMMANDS + bias, axis=2)


def test_padded_windows_get_the_codes_of_torchs_bidirectional_lstm_on_each_alone():
    encoder, peer = Encoder(3, 4, 2, True), torch.nn.LSTM(3, 4, bidirectional=True)
    forwards, backwards = (each.state_dict() for each in encoder.directions)
    peer.load_state_dict(forwards | {f"{key}_reverse": x for key, x in backwards.items()})
    embedded, lengths = torch.randn(2, 3, 6, 3), torch.tensor([6, 1, 4])
    codes = encoder(embedded, (torch.arange(6) < lengths[:, None])[..., None].float())
    for window, length in enumerate(lengths):
        outputs = peer(embedded[1, window, :length])[0]
        assert torch.allclose(codes[1, window], encoder.code(outputs.sum(0) / 6), atol=1e-6)


def test_pooling_ignores_the_order_and_number_of_windows_and_keeps_a_divergence_apart():
    states, which = lagging(3, 0)[1], np.random.default_rng(0).permutation(1600) % 8
    states[1, 2, 3] = np.nan
    with contained(1):
        few = network().pooled(states)
    with contained(1):
        many = network(COMMANDS[which]).pooled(states[:, which])
    assert np.isnan(few).all(axis=1).tolist() == [False, True, False]
    assert many == pytest.approx(few, abs=1e-6, nan_ok=True)


def test_the_pretrained_decoder_predicts_the_states_of_new_simulations():
    net, states = network(pretraining_steps=150), floats(lagging(200, 1)[1])
    net.pretrain(lagging(400, 0)[1])
    with torch.no_grad():
        codes = net.codes(states, slice(None))
        predicted = net.decoder(whitened(codes.flatten(0, 1), 1e-3)[0].view_as(codes), net.given)
    assert (predicted.sinh() - states).var() < 0.2 * states.var()


def test_training_with_the_posterior_nears_the_exact_one():
    net, noise = network(joint_steps=80), 1.0
    points, states = lagging(800, 0)
    jacobian = np.linalg.lstsq(points, states.reshape(800, -1))[0]
    exact = np.linalg.inv(np.eye(2) + jacobian @ jacobian.T / noise**2).diagonal()
    net.train_with_posterior(states, points, noise, "mdn")
    points, states = lagging(2000, 1)
    pooled = net.pooled(states + noise * np.random.default_rng(2).standard_normal(states.shape))
    left = np.linalg.lstsq(np.c_[pooled, np.ones(2000)], points)[1] / 2000
    assert np.sqrt(left) == pytest.approx(np.sqrt(exact), rel=0.25)


@pytest.mark.parametrize(("still", "kind"), [("embedding", "maf"), ("encoder", "nsf")])
def test_each_module_follows_its_own_settings(still, kind):
    net = network(pretraining_steps=2, joint_steps=2, modules={still: {"learning_rate": 0.0}})
    points, states = lagging(100, 0)
    modules = {"embedding": net.embedding, "encoder": net.encoder, "decoder": net.decoder}
    flat = torch.nn.utils.parameters_to_vector
    before = {name: flat(each.parameters()) for name, each in modules.items()}
    net.pretrain(states)
    net.train_with_posterior(states, points, 0.1, kind)
    same = [name for name, each in modules.items() if flat(each.parameters()).equal(before[name])]
    assert same == [still]


def test_the_posterior_finds_the_truth_and_a_resumed_run_agrees(chirps, tmp_path):
    small = {"memory": 8, "code": 8, "pretraining_steps": 10, "joint_steps": 15}
    options = {"summary": "seq2seq", "seq2seq": small | {"bidirectional": True}}
    study, log = Study.load(LAG, {"method.npdr": options}), chirps.folder / "episode-0.csv"
    run = study.identify(log, (), tmp_path)
    samples = run.posterior().values
    low, high = np.quantile(samples[:, 0], [0.05, 0.95])
    assert low < 1.4 < high < low + 0.3
    for step in "round-1", "findings":
        (tmp_path / f"journal/logs/{step}.json").unlink()
    assert np.array_equal(study.identify(log, (), tmp_path).posterior().values, samples)
    with pytest.raises(InputError, match=r"method\.npdr\.seq2seq was"):
        Study.load(LAG, {"method.npdr": options | {"seq2seq": small}}).identify(log, (), tmp_path)


def test_other_summaries_keep_the_identity_after_which_their_folders_are_named():
    stored = json.loads((FIXTURES / "identify-format-1/run.json").read_text())["identity"]
    identity = wrap("method", NPDR()).identity
    newer = {f"method.npdr.{key}" for key in former_values(NPDR())}
    assert set(identity) - newer == {key for key in stored if key.startswith("method.")}


def test_an_unknown_module_is_answered_with_the_known_ones():
    with pytest.raises(InputError, match=r"seq2seq\.modules: .*'encodr'.*encoder"):
        Study.load(LAG, {"method.npdr.seq2seq.modules.encodr.learning_rate": 0.1})
