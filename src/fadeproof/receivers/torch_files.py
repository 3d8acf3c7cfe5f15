"""Whole torch models in a file: torch.export, TorchScript and pickled modules. Each can run code as it loads."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit._serialization import load as load_script  # torch 2.16 has no public name for it

from fadeproof.core.errors import InputError, require
from fadeproof.receivers.wrappers import Declared, FrameByFrame, Imported, Port, Twin

# Arguments by which an exported graph keeps the training mode that it was exported in.
_EVALUATION = {"train": False, "training": False, "dropout_p": 0.0}


def kind_of_archive(path: Path) -> str | None:
    """`torch.export` or `TorchScript`, from the names in the archive alone."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "torch.export"
    return "TorchScript" if "constants.pkl" in names else None


def load_torch(path: Path, trust: bool) -> Imported:
    kind = kind_of_archive(path)
    as_weights = f"If it holds only weights, pass --model file.py:factory --weights {path}."
    require(kind or path.suffix.lower() != ".pt2", "it is not a whole torch.export archive. Export the model again.")
    require(
        trust,
        f"a {kind or 'pickled'} model can run code as it loads, so it is refused. Pass --trust if you trust its "
        f"author. {'' if kind else as_weights}".strip(),
    )
    with warnings.catch_warnings(action="ignore"):
        if kind == "torch.export":
            return _exported(path)
        module = load_script(path, "cpu") if kind else torch.load(path, "cpu", weights_only=False)
    if not isinstance(module, nn.Module):
        raise InputError(f"it holds a {type(module).__name__}, not a model. {as_weights}")
    facts = {"format": kind or "pickled module", "values": sum(weight.numel() for weight in module.parameters())}
    return Imported(module.eval() if hasattr(module, "training") else module, (), None, facts, path.read_bytes())


def _exported(path: Path) -> Imported:
    from torch.export.passes import move_to_device_pass

    with path.open("rb") as file:
        program = move_to_device_pass(torch.export.load(file), "cpu")
    nodes = {node.name: node for node in program.graph.nodes}
    inputs = [_port(nodes[str(name)]) for name in program.graph_signature.user_inputs]
    output = _port(nodes[str(program.graph_signature.user_outputs[0])])
    # Its guards would refuse batch sizes outside the exported range. `Declared` checks the other sizes.
    module: Any = program.module(check_guards=False)
    module.validate_inputs = False
    for node in list(module.graph.nodes):
        for place, argument in enumerate(getattr(getattr(node.target, "_schema", None), "arguments", ())):
            if argument.name in _EVALUATION and place < len(node.args):
                node.update_arg(place, _EVALUATION[argument.name])
            elif argument.name in _EVALUATION and argument.name in node.kwargs:
                node.update_kwarg(argument.name, _EVALUATION[argument.name])
        if node.target is torch.ops.aten.add_.Tensor and "num_batches_tracked" in str(node.args[0]) and not node.users:
            module.graph.erase_node(node)
    module.recompile()
    network = Declared(module, inputs)
    facts = {"format": "torch.export", "values": sum(weight.numel() for weight in module.parameters())}
    twins = (Twin(module), Twin(FrameByFrame(module, network.fixed))) if network.fixed else ()
    return Imported(network, inputs, output, facts, twins=twins)


def put_exported_weights(path: Path, module: nn.Module) -> None:
    """Replace the weights in this torch.export archive by those of `module`, which was loaded from it."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        with path.open("rb") as file:
            program = torch.export.load(file)
        for name, weight in module.named_parameters(remove_duplicate=False):
            program.state_dict[name].copy_(weight)
        torch.export.save(program, path)


def _port(node: Any) -> Port:
    value: Tensor = node.meta["val"]
    shape = tuple(size if isinstance(size, int) else None for size in value.shape)
    return Port(node.name, shape, str(value.dtype).removeprefix("torch."))
