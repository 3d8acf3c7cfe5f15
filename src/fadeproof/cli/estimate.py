"""`fadeproof estimate` and `fadeproof train-estimator`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, reported, running, writing_to
from fadeproof.core.errors import require
from fadeproof.formats.output import scratch_in

Channel = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="multipath, flat, rician, none, a .npy or .npz file of responses or paths, or tdl-a to tdl-e, as in "
        "tdl-c:delay_spread_s=300e-9:sample_rate_hz=15.36e6.",
    ),
]
Taps = Annotated[int | None, typer.Option(help="The length of the multipath channel. By default 32.")]
Sparsity = Annotated[int | None, typer.Option(help="How many of its taps are active. By default 6.")]
Subcarriers = Annotated[int | None, typer.Option(help="The FFT size. By default 256, or that of measured responses.")]
Guard = Annotated[str, typer.Option(metavar="N|LOWER:UPPER", help="Unused subcarriers at each edge.")]
NullDc = Annotated[bool, typer.Option("--null-dc", help="Leave the middle subcarrier unused.")]
Pilots = Annotated[int | None, typer.Option(help="How many pilots. By default 32 on 256 subcarriers.")]
PilotInterval = Annotated[int | None, typer.Option(help="Instead of --pilots: one on every Nth used subcarrier.")]
Prefix = Annotated[int | None, typer.Option(help="The cyclic prefix, in samples. By default as long as the channel.")]
Modulation = Annotated[str, typer.Option(metavar="NAME", help="qpsk, 16-qam or 64-qam.")]


@dataclass(frozen=True)
class LinkOptions:
    """An OFDM link, as the command line gives it."""

    channel: Channel = "multipath"
    taps: Taps = None
    sparsity: Sparsity = None
    subcarriers: Subcarriers = None
    guard: Guard = "0"
    null_dc: NullDc = False
    pilots: Pilots = None
    pilot_interval: PilotInterval = None
    prefix: Prefix = None
    modulation: Modulation = "qpsk"

    def build(self) -> Any:
        channel, guard = self.channel, self.guard.split(":")
        for option, setting, value in (("taps", "taps", self.taps), ("sparsity", "active", self.sparsity)):
            if value is not None:
                require(
                    channel.lower().startswith("multipath") and "," not in channel,
                    f"--{option} is a setting of the multipath channel alone, not of {self.channel}. Leave it out.",
                )
                channel += f":{setting}={value}"
        require(all(map(str.isdecimal, guard)), f"--guard {self.guard}: write it as one whole number, or LOWER:UPPER.")
        names = ("subcarriers", "null_dc", "pilots", "pilot_interval", "prefix", "modulation")
        widths = int(guard[0]) if len(guard) == 1 else [int(width) for width in guard]
        return fp.ofdm.Link(channel, guard=widths, **{name: getattr(self, name) for name in names})


@options.grouped("link", LinkOptions)
def estimate(
    context: typer.Context,
    link: LinkOptions,
    estimator: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="ls, dft, lmmse, omp, sdnet, sdrnet, data-aided, genie, perfect, or file.py:name. Repeat it, or give "
            "a comma list. By default all.",
        ),
    ] = None,
    snr: Annotated[str, typer.Option(metavar="LO:HI:STEP", help="Es/N0, in dB.")] = "0:20:2",
    frames: Annotated[int, typer.Option(help="OFDM symbols, each through its own channel.")] = 2000,
    seed: options.Seed = 0,
    device: options.Device = None,
    out: options.OutFolder = Path("fadeproof-out/estimate"),
) -> None:
    """Compare OFDM channel estimators: error and bit error rate against SNR."""
    with running(), writing_to(out, "estimate"):  # an --out that cannot be written is refused before the work
        snr_db, names = options.steps("--snr", snr), options.listed(estimator)
        result = fp.estimate(names, link.build(), snr_db=snr_db, frames=frames, seed=seed, device=device)
        result.provenance["command"] = command_line(context, device=result.provenance["device"])
        result.save(out)
    reported(result, out)


@options.grouped("link", LinkOptions)
def train_estimator(
    out: Annotated[Path, typer.Option(metavar="FILE.safetensors", help="The file to write.")],
    link: LinkOptions,
    arch: Annotated[str, typer.Option(metavar="NAME", help="sdnet or sdrnet.")] = "sdrnet",
    size: Annotated[str, typer.Option(metavar="NAME", help="compact, or paper for the published widths.")] = "compact",
    frames: Annotated[int, typer.Option(help="Training frames, over SNRs of 0 to 20 dB.")] = 2**18,
    epochs: Annotated[int, typer.Option(help="Passes over them.")] = 6,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Train SDNet or SDRNet for an OFDM link."""
    from fadeproof.formats.model_file import checked_name

    with running(), scratch_in(checked_name(out).parent):
        learned = fp.train_estimator(
            arch, link.build(), size=size, frames=frames, epochs=epochs, seed=seed, device=device
        )
        learned.save(out)
    gain_db = -10 * math.log10(learned.description["share_of_omp"])
    typer.echo(f"Wrote {out}: {gain_db:.2f} dB better than OMP on held-out frames, averaged over the SNRs.")
    typer.echo(f"Use it with --estimator {arch.lower()}:weights={out}")
