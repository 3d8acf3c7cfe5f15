import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fadeproof as fp
from fadeproof.core.runs import overlap_reach, sample_evenly
from fadeproof.core.splits import split
from fadeproof.evaluation.sampling import choose_frames

from toys import noise


def recordings(hop, count=100, classes=("a", "b")):
    """Frames of 32 samples cut every `hop` samples from one recording a class."""
    cut = [noise(1, 32 + hop * (count - 1), seed=ord(name))[0].unfold(0, 32, hop) for name in classes]
    return fp.Frames(torch.cat(cut), [name for name in classes for _ in range(count)])


def values(frames):
    return set(frames.samples.flatten().tolist())


@pytest.mark.parametrize(("hop", "reach"), [(32, 0), (24, 1), (16, 1), (15, 2), (4, 7)])
def test_overlap_is_found_even_when_frames_are_scaled_one_by_one(hop, reach):
    frames = recordings(hop)
    assert overlap_reach(frames) == reach
    assert overlap_reach(fp.Frames(frames.samples * noise(200, 1).abs(), frames.labels)) == reach


@pytest.mark.parametrize("hop", [32, 16, 5])
def test_no_sample_is_in_two_parts_of_the_split(hop):
    *parts, record = split(frames := recordings(hop))
    train, validation, test = map(values, parts)
    assert not train & validation
    assert not (train | validation) & test
    assert len(parts[2]) == 40
    seen, unseen = record.partition(frames)
    assert values(seen) >= train | validation
    assert unseen.index.tolist() == parts[2].index.tolist()


@pytest.mark.parametrize("hop", [32, 16, 5])
def test_shuffled_frames_are_split_as_if_they_were_in_order(hop):
    frames, order = recordings(hop), noise(1, 200)[0].real.argsort()
    shuffled = fp.Frames((frames.samples * noise(200, 1).abs())[order], frames.labels[order])
    *parts, record = split(shuffled)
    train, validation, test = (values(frames[order[part.index]]) for part in parts)
    assert (train & validation, (train | validation) & test, len(parts[2])) == (set(), set(), 40)
    assert record.partition(shuffled)[1].index.tolist() == parts[2].index.tolist()


def test_nor_do_they_leak_where_some_are_missing():
    kept = recordings(8, count=300)[noise(1, 600)[0].real.argsort()[:480]]
    train, validation, test = map(values, split(fp.Frames(kept.samples, kept.labels))[:3])
    assert not (train | validation) & test


def test_tones_and_repeated_symbols_are_not_taken_for_overlap():
    tones = torch.exp(1j * (noise(3000, 1).angle() + 0.3 * torch.arange(32)))
    symbols = noise(3000, 8).real.sign().repeat_interleave(4, 1) + 0j
    for samples in (tones, torch.cat([tones, symbols, noise(3000)])):
        frames = fp.Frames(samples, torch.arange(len(samples)) // 3000)
        assert sum(map(len, split(frames)[:3])) == len(frames)


def test_the_record_recognises_a_run_among_other_data():
    train, validation, _, record = split(recordings(16))
    _, unseen = record.partition(recordings(16, classes=("z", "b")))
    assert len(unseen) == 100 + 20
    assert not values(unseen) & (values(train) | values(validation))


def test_the_record_recognises_frames_that_were_shuffled():
    _, _, test, record = split(frames := recordings(16))
    shuffled = fp.Frames(frames.samples[torch.randperm(200, generator=torch.Generator().manual_seed(0))])
    assert values(record.partition(shuffled)[1]) == values(test)


def test_a_burst_is_not_both_trained_on_and_tested():
    train, validation, test, _ = split(fp.Frames(noise(100), [0] * 100, bursts=torch.arange(100) // 7))
    assert not set(test.bursts.tolist()) & set(torch.cat([train.bursts, validation.bursts]).tolist())


def test_too_few_frames_to_split_are_named():
    with pytest.raises(fp.InputError, match="too few"):
        split(recordings(32, count=2))


@pytest.mark.parametrize("trained_here", [False, True])
def test_judged_and_side_frames_never_overlap(trained_here):
    frames = recordings(8, count=400)
    sample = choose_frames(frames, split(frames)[3] if trained_here else None, 30, 50, seed=0)
    assert (len(sample.judged), len(sample.side), sample.held_out) == (30, 50, trained_here)
    assert len(values(sample.judged)) == 30 * 32
    assert not values(sample.judged) & values(sample.side)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(1, 200), st.integers(0, 9))
def test_sampling_is_as_even_over_classes_as_their_sizes_allow(sizes, count, seed):
    sizes = torch.tensor(sizes)
    frames = fp.Frames(noise(int(sizes.sum()), 4), torch.arange(len(sizes)).repeat_interleave(sizes))
    chosen = sample_evenly(frames, count, seed)
    assert len(chosen) == len(chosen.index.unique()) == min(count, len(frames))
    taken = chosen.labels.bincount(minlength=len(sizes))
    assert ((taken == sizes) | (taken >= taken.max() - 1)).all()


def test_sampling_covers_each_whole_run():
    chosen = sample_evenly(fp.Frames(noise(1000, 4), snr_db=torch.arange(1000) // 500), 20, seed=3)
    assert (chosen.index // 50).tolist() == list(range(20))


def test_radioml_frames_overlap_by_half_and_split_cleanly(public_data):
    frames = fp.load(public_data / "rml2016-04c" / "QAM64.npz").select(snr_db=(10, 18))
    train, validation, test, _ = split(frames)
    assert overlap_reach(frames) == 1  # SOURCE.txt: the last 64 samples of a frame are the first 64 of the next
    assert not (values(train) | values(validation)) & values(test)
