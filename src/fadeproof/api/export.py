"""`export`: a model as ONNX, which audits as the original does."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from fadeproof.core.errors import blaming, require
from fadeproof.core.seeds import Streams
from fadeproof.formats import model_file, output
from fadeproof.receivers.loading import load_receiver
from fadeproof.receivers.onnx.exporting import as_onnx
from fadeproof.receivers.outputs import score_error
from fadeproof.receivers.receiver import Receiver
from fadeproof.report.tables import Table

_PROBE_FRAMES = 37
_TOLERANCE = 1e-3  # of the scores' spread


@dataclass(frozen=True, repr=False)
class Exported:
    """The result of `export`. `error` is the RMS difference of the file's scores, over the spread of the model's."""

    path: Path
    receiver: Receiver  # loaded from the file
    error: float

    def table(self) -> Table:
        """What a program that runs the file must know."""
        receiver = self.receiver
        rows = [
            ("input", f"iq: any number of frames of {receiver.samples} samples, in the layout {receiver.layout}"),
            ("scale", f"{receiver.scale}, which your program applies first"),
            ("output", f"scores for {', '.join(receiver.classes)}"),
            ("split", "carried along" if receiver.split else "not known"),
            ("error", f"{self.error:.1e} of the scores' spread, in onnxruntime"),
        ]
        return Table(("wrote", str(self.path)), rows)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table().__html__()


def export(model: str | Path | Receiver, out: str | Path) -> Exported:
    """Write a model file of ours, or a receiver with a torch module, as ONNX with its classes, scaling and split.

    The file is written only if onnxruntime then gives the model's own scores.
    """
    path = Path(out).expanduser()
    require(path.suffix.lower() == ".onnx", f"{path}: models are exported as ONNX. End the name in .onnx.")
    if isinstance(model, str | Path):
        is_ours = Path(model).suffix.lower() == model_file.SUFFIX
        require(is_ours, f"{model}: export takes a {model_file.SUFFIX} file from `fadeproof train` or `harden`.")
        model = load_receiver(model)
    require(isinstance(model, Receiver), "export takes a model file or a Receiver, such as `trained.receiver`.")
    require(
        isinstance(model.module, nn.Module) and model.classes and model.scale and model.samples,
        f"{model.name}: export needs all of fp.Receiver(torch_module, classes, scale, samples=N).",
    )
    receiver = replace(model, layout=model.layout or "2xn").on(torch.device("cpu"))
    probe = Streams.of(0, "export", torch.arange(_PROBE_FRAMES)).complex_normal(int(model.samples or 0))
    expected = receiver.scores(probe)
    with output.replacing(path) as temporary:
        with blaming(model.name, "it cannot be exported", "ONNX needs real inputs and standard layers."):
            temporary.write_bytes(as_onnx(receiver, probe[:3]))
            loaded = load_receiver(temporary)
            error = score_error(loaded.scores(probe), expected)
        require(
            error <= _TOLERANCE,
            f"{model.name}: as ONNX its scores differ by {error:.1%}, so nothing was written. Its path through the "
            "layers must not depend on the samples or on chance.",
        )
    return Exported(path, load_receiver(path), error)
