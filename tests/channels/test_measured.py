import json

import numpy as np
import pytest
import torch

from fadeproof import InputError
from fadeproof.channels import Measured, as_channel
from fadeproof.channels.measured import usable_blocks
from fadeproof.core.seeds import Streams

STREAMS = Streams.of(0, "measured", torch.arange(4000))
# The usable columns, as the data's SOURCE.txt lists them.
LOWER, UPPER = [*range(134, 160), *range(161, 187)], [*range(198, 224), *range(225, 251)]
WIFI = np.array([*range(-26, 0), *range(1, 27)])


def two_paths(frequencies):
    return np.exp(-2j * np.pi * frequencies * 9 / 64) + 0.5 * np.exp(-2j * np.pi * frequencies * 11.5 / 64)


def capture():
    """64 columns in FFT order, with guards and a null that hold only noise."""
    generator = np.random.default_rng(0)
    rows = 1e-3 * generator.normal(size=(20, 64)) + 0j
    rows[:, WIFI] = two_paths(WIFI) * np.exp(1j * generator.uniform(0, 7, (20, 1)))
    return rows


@pytest.mark.parametrize(("name", "blocks"), [("bcm43455c0", [LOWER, UPPER]), ("bcm4366c0", [LOWER])])
def test_only_usable_subcarriers_count_toward_the_gain(public_data, name, blocks):
    file = public_data / "csi-nexmon" / f"{name}.npy"
    raw = np.load(file)
    assert [block.tolist() for block in usable_blocks(raw)] == blocks
    for number, columns in enumerate(blocks):
        wanted = raw[:, columns] / np.sqrt(np.mean(np.abs(raw[:, columns]) ** 2))
        assert as_channel(f"{file}:block={number}").responses.numpy() == pytest.approx(wanted, abs=1e-5)
    for rate_hz in (2e5, 10e6, 20e6):
        gains = as_channel(f"{file}:sample_rate_hz={rate_hz}").draw(STREAMS, 128).gains
        assert gains.abs().square().mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("arrange", [lambda x: x, lambda x: np.fft.fftshift(x, 1), lambda x: 1e-9 * x, lambda x: x[0]])
def test_column_order_scale_and_a_single_packet_make_no_difference(arrange):
    channel = Measured(arrange(capture()))
    assert channel.offsets.tolist() == (WIFI + 26).tolist()
    assert channel.responses[0].numpy() == pytest.approx(Measured(capture()).responses[0].numpy(), abs=1e-5)


@pytest.mark.parametrize("shift", [0, 32])
def test_a_full_band_is_cut_at_its_edge(shift):
    rising = two_paths(np.arange(-32, 32) / 3)
    kept = Measured(np.roll(rising, shift)).responses[0].numpy()
    assert kept / kept[0] == pytest.approx(rising / rising[0], abs=1e-5)


def test_between_subcarriers_and_in_the_null_it_follows_the_true_response():
    channel, offsets = Measured(capture()), torch.linspace(0, 52, 209)
    between = channel.between(torch.tensor([0]), offsets[None])[0].numpy()
    wanted = two_paths(offsets.numpy() - 26)
    assert between / between[0] == pytest.approx(wanted / wanted[0], abs=2e-3)


@pytest.mark.parametrize(("name", "message"), [("gains", "delay"), ("taps", "Save either `responses`")])
def test_a_lone_array_of_paths_is_not_taken_for_responses(tmp_path, name, message):
    np.savez(tmp_path / "rays.npz", **{name: capture()})
    with pytest.raises(InputError, match=message):
        as_channel(f"{tmp_path}/rays.npz:sample_rate_hz=1e6")


def test_columns_can_be_named(tmp_path):
    np.savez(tmp_path / "csi.npz", H=capture(), subcarrier_spacing_hz=15e3)
    channel = as_channel(f"{tmp_path}/csi.npz:columns=60-63+1-3")
    assert channel.offsets.tolist() == [0, 1, 2, 3, 5, 6, 7]
    assert channel.subcarrier_spacing_hz == 15e3


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (capture(), "", "need the frames' sample rate"),
        (capture(), ":sample_rate_hz=80e6", "too little for frames at 80 MS/s"),
        (capture(), ":block=1", "block=1 is none"),
        (capture(), ":columns=5-70", "columns 0 to 63"),
        (capture(), ":rate=1", "does not take these settings"),
        (capture().real, "", "not complex"),
        (capture() * (np.arange(20) > 1)[:, None], "", "2 of 20 responses are all zero"),
    ],
)
def test_bad_responses_are_refused(tmp_path, rows, settings, message):
    np.save(tmp_path / "csi.npy", rows)
    with pytest.raises(InputError, match=message):
        as_channel(f"{tmp_path}/csi.npy{settings}").draw(STREAMS[:2], 128)


@pytest.mark.parametrize("spec", ["tdl-c:delay_spread_s=300e-9", "{folder}/csi.npy", "{folder}/rays.npz"])
@pytest.mark.usefixtures("unrendered")
def test_the_audit_takes_tdl_responses_and_paths(cli, tmp_path, spec):
    np.save(tmp_path / "csi.npy", capture())
    np.savez(tmp_path / "rays.npz", gains=[1, 0.5j], delays_s=[0, 2.5e-7])
    channel = spec.format(folder=tmp_path) + ":sample_rate_hz=10e6"
    words = ["--threat", "worst-case", "--attack", "mrpp", "--psr", "-60:10:70", "--frames", 16]
    cli("audit", "--channel", channel, *words, "--out", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["provenance"]["options"]["channel"] == repr(as_channel(channel))
    assert results["curves"][0]["success"][0] < 0.5 < results["curves"][0]["success"][-1]
