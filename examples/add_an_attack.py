"""Judge an attack of your own beside the built-in ones, on the same frames, channels and budgets.

The command line takes it too: fadeproof audit --attack examples/add_an_attack.py:two_steps,pgd
"""

import torch

import fadeproof as fp


def two_steps(view, goal, budgets):
    """Waveforms (budgets, frames, samples): two steps up the loss, through the channel."""
    radius, labels = budgets.sqrt()[..., None], view.labels.repeat(len(budgets))
    sent = view.frames.new_zeros(*budgets.shape, view.samples)
    for share in (0.5, 1):
        received = view.frames + view.channel.best_guess.apply(sent.requires_grad_())
        loss = torch.nn.functional.cross_entropy(view.model(received.flatten(0, 1)), labels, reduction="sum")
        (slope,) = torch.autograd.grad(loss, sent)
        sent = unit(unit(sent.detach()) + unit(slope)) * share * radius
    return sent


def unit(waveforms):
    return torch.nn.functional.normalize(waveforms, dim=-1, eps=1e-30)


if __name__ == "__main__":
    attacks = [two_steps, "mrpp", "min-power"]
    result = fp.audit(fp.load_receiver(), fp.generate(128, snr_db=[14, 18]), attacks=attacks, psr_db=range(-36, 1, 4))
    for curve in result.record["curves"]:
        print(f"{curve['attack']:14} half lost at {curve['db_at_half']:.1f} dB ({curve['bound']})")
    result.save("fadeproof-out/your-attack")
