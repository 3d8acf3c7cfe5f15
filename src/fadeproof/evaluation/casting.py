"""From what the user gave to the victims of an audit, each with the frames that it is judged on."""

from collections.abc import Sequence

import torch

from fadeproof.channels import Channel
from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.evaluation.sampling import Sample, choose_frames
from fadeproof.evaluation.victim import Victim
from fadeproof.receivers.adapting import adapt
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Rule

Link = tuple[Receiver, Frames, Channel]

SIDE_FRAMES = 2048
MIN_SIDE_FRAMES = 128  # for a threat that learns


def cast(
    links: Sequence[Link],
    overheard: Frames | None,
    count: int,
    side_count: int,
    learns: bool,
    seed: int,
    device: torch.device,
    rule: Rule,
) -> tuple[list[Victim], Sample, list[str]]:
    """The victims, the sample of the first one's frames, and notes on both.

    Frame k of every link, and of `overheard`, is the same transmission.
    """
    receivers, notes, frames = [], [], links[0][1]
    for own in [link[1] for link in links[1:]] + ([] if overheard is None else [overheard]):
        require(
            (len(own), own.length) == (len(frames), frames.length),
            f"{own.name}: {len(own)} frames of {own.length} samples do not pair with {len(frames)} of {frames.length}.",
        )
    unseen = torch.ones(len(frames), dtype=torch.bool)
    for number, (receiver, own, _) in enumerate(links):
        receiver, chosen = adapt(receiver, own, device)
        if own.labels is not None:  # a class that the model lacks is an error, whether or not it is sampled
            own.labels_among(receiver.classes, receiver.name)
        if number and receiver.split and receiver.split != links[0][0].split:
            unseen &= torch.isin(own.index, receiver.split.partition(own)[1].index)
        receivers.append(receiver)
        notes += chosen
    usable = frames if unseen.all() else frames[unseen]
    sample = choose_frames(usable, receivers[0].split, count, side_count, seed, MIN_SIDE_FRAMES * learns)
    position = torch.zeros(len(frames.source), dtype=torch.int64).index_put_((frames.index,), torch.arange(len(frames)))

    def paired(own: Frames) -> tuple[Frames, Frames]:
        if own is frames:
            return sample.judged, sample.side
        return own[position[sample.judged.index]], own[position[sample.side.index]]

    copies = None if overheard is None else paired(overheard)
    victims = [
        Victim(receiver, *paired(own), channel, device, copies, rule.among(receiver.classes, receiver.name))
        for receiver, (_, own, channel) in zip(receivers, links, strict=True)
    ]
    return victims, sample, notes + sample.notes
