"""Options that several verbs share, and the reading of their text."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import fadeproof as fp
from fadeproof.core.errors import require
from fadeproof.core.ranges import numbers_in
from fadeproof.core.ranges import span as span
from fadeproof.core.ranges import steps as steps

SCALE_HELP = "The receiver's gain control: none, unit-power, unit-l1, unit-peak or per-rail."

Data = Annotated[
    list[Path] | None, typer.Argument(help="Files or folders of frames or recordings.", show_default=False)
]
Seed = Annotated[int, typer.Option(help="Keys every random draw.")]
Device = Annotated[str | None, typer.Option(help="cpu or cuda. By default, cuda where there is one.")]
SnrSelection = Annotated[
    str | None, typer.Option(metavar="LO:HI", help="Use only frames with these SNR labels, in dB.")
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="ONNX, Keras, torch.export, TorchScript, a file from `fadeproof train`, or file.py:name."
    ),
]
Weights = Annotated[Path | None, typer.Option(metavar="FILE", help="A state dict for the factory's module.")]
Trust = Annotated[bool, typer.Option("--trust", help="Let the model or weights file run code as it loads.")]
Classes = Annotated[str | None, typer.Option(metavar="A,B,...", help="The names of the model's outputs, in order.")]
Scale = Annotated[str | None, typer.Option(metavar="NAME", help=f"{SCALE_HELP} By default, found from the labels.")]
Layout = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model's input shape, such as 2xn or nx2. By default, found.")
]
FrontEnd = Annotated[
    str | None,
    typer.Option(metavar="file.py:name", help="A torch function from scaled complex frames to the model's inputs."),
]
Samples = Annotated[
    int | None, typer.Option(help="Samples a frame, for cutting recordings. By default the model's, or else 128.")
]
DType = Annotated[
    str | None,
    typer.Option(metavar="TYPE", help="The sample type of raw files: cf32, cs16, cs8, cu8, cs16_be:offset=512, ..."),
]
Arrays = Annotated[
    str | None, typer.Option(metavar="x=NAME,y=NAME", help="Which array is x, y or snr in HDF5, MATLAB or .npz files.")
]
KeepSilence = Annotated[bool, typer.Option("--keep-silence", help="Keep the frames between a recording's bursts.")]
RecordSplit = Annotated[
    bool, typer.Option(help="Keep a hash of each frame used, so that audits can leave those frames out.")
]
Count = Annotated[int, typer.Option(help="How many frames to judge.")]
OutFolder = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report, results and figures.")]


def percent(option: str, text: str) -> float:
    """The share that `2%` stands for. Without the sign, 0.5 could be a half or half a percent."""
    require(text.endswith("%"), f"{option} {text}: write a share with its percent sign, such as 2%.")
    return numbers_in(option, text.removesuffix("%"), "2%")[0] / 100


def listed(values: list[str] | None) -> list[str] | None:
    """The names in an option that repeats or takes a comma list."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()] if values else None


def reading(samples: int | None, dtype: str | None, arrays: str | None, keep_silence: bool) -> dict[str, Any]:
    """The options of `fp.load`, from those of the command line."""
    pairs = [pair.partition("=") for pair in listed([arrays] if arrays else None) or ()]
    require(all(equals for _, equals, _ in pairs), f"--arrays {arrays}: write it as x=NAME,y=NAME,snr=NAME.")
    named = {role.strip(): name.strip() for role, _, name in pairs}
    return {"samples": samples, "dtype": dtype, "arrays": named, "keep_silence": keep_silence}


def frames_from(
    data: list[Path] | None,
    snr: str | None,
    generated: int,
    default_snr: str,
    seed: int,
    samples: int | None,
    **how: Any,
) -> "fp.Frames":
    """The frames that DATA and --snr select, read as `how` says; with no DATA, `generated` new ones at those SNRs."""
    selection = span("--snr", snr or default_snr)
    if not data:
        snr_db = steps("--snr", snr or default_snr)
        return fp.generate(generated, snr_db=snr_db, samples=samples or 128, seed=seed)
    return fp.load(*data, samples=samples, **how).select(snr_db=selection if snr else None)


Verb = Callable[..., None]


def grouped(name: str, group: type) -> Callable[[Verb], Verb]:
    """Show typer the fields of the dataclass `group` in the place of a verb's parameter `name`."""

    def spread(verb: Verb) -> Verb:
        shared, own = inspect.signature(group).parameters, inspect.signature(verb).parameters

        @functools.wraps(verb)
        def command(**given: Any) -> None:
            verb(**{name: group(**{field: given.pop(field) for field in shared})}, **given)

        parameters = [part for key in own for part in (shared.values() if key == name else [own[key]])]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return spread
