"""ONNX models. The truth is onnxruntime, and the torch module that a file was exported from."""

import json
import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from torch import nn

import fadeproof as fp
from fadeproof.core.seeds import seeded
from fadeproof.receivers.adapting import adapt
from fadeproof.receivers.onnx.graph import TorchGraph
from fadeproof.receivers.onnx.weights import trainable_weights

from toys import CLASSES, Wrapped, half_db, noise, rails, tones, trained_cnn

pytestmark = pytest.mark.usefixtures("short_far_search")

FRAMES = tones(40)
CPU = torch.device("cpu")


def export(module, path, batch=1, free=(0,), inputs=None, **options):
    inputs = inputs or (rails(noise(batch)),)
    names = [f"input{k}" for k in range(len(inputs))]
    axes = {name: {axis: f"axis{axis}" for axis in free} for name in names}
    with warnings.catch_warnings(action="ignore"):
        options = options if options.get("dynamo") else {"dynamo": False, "dynamic_axes": axes} | options
        torch.onnx.export(module.eval(), inputs, path, input_names=names, verbose=False, **options)
    return path


def audited(path, frames=FRAMES, threats="worst-case", **options):
    receiver = fp.load_receiver(path, classes=CLASSES, scale="unit-power", **options)
    return fp.audit(receiver, frames, threats=threats, device="cpu")


def sequence(layer):
    return Wrapped(layer, lambda x: x.transpose(1, 2), lambda out: out[0][:, -1])


NETWORKS = {
    "convolutions": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 2)),
        nn.Conv2d(1, 6, (2, 4), padding="same"),
        nn.GroupNorm(2, 6),
        nn.SiLU(),
        nn.Flatten(1, 2),
        nn.Conv1d(12, 8, 3, 2, 2, 2, groups=2, padding_mode="reflect"),
        nn.PReLU(8),
        nn.AvgPool1d(3, 2, 1),
        nn.Upsample(scale_factor=2),
        nn.AdaptiveMaxPool1d(1),
        nn.Flatten(),
    ),
    "lstm": lambda: sequence(nn.LSTM(2, 4, 2, batch_first=True, bidirectional=True)),
    "gru": lambda: sequence(nn.GRU(2, 8, batch_first=True)),
    "attention": lambda: nn.Sequential(
        Wrapped(nn.Conv1d(2, 8, 4, 4), after=lambda x: x.transpose(1, 2)),
        Wrapped(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True), after=lambda x: x.mean(1)),
    ),
}
EXPORTS = {
    "free batch": {"opset_version": 17},
    "batch of 1": {"free": (), "opset_version": 14},
    "batch of 4": {"free": (), "batch": 4, "opset_version": 20},
}


def assert_same_function(path, module, samples=32):
    frames = noise(9, samples)
    receiver, _ = adapt(fp.load_receiver(path, scale="none"), fp.Frames(frames), CPU)
    assert receiver.twin is not None, receiver.no_twin
    inputs = rails(frames).requires_grad_()
    expected, found = module(inputs), receiver.twin(inputs)
    torch.testing.assert_close(receiver.scores(frames), expected, atol=1e-5, rtol=1e-4)
    gradients = (torch.autograd.grad(scores[:, 0].sum(), inputs)[0] for scores in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def classifier(kind):
    with seeded(kind):
        return nn.Sequential(NETWORKS[kind](), nn.Linear(8, 5), nn.Softmax(1))


@pytest.mark.parametrize("how", EXPORTS)
@pytest.mark.parametrize("kind", NETWORKS)
def test_the_twin_has_the_gradients_of_the_exported_module(tmp_path, kind, how):
    assert_same_function(export(module := classifier(kind), tmp_path / "model.onnx", **EXPORTS[how]), module)


def test_the_default_exporter_with_its_second_file(tmp_path):
    assert_same_function(export(module := classifier("attention"), tmp_path / "model.onnx", dynamo=True), module)


@pytest.mark.parametrize("opset", [7, 9, 11, 13])
def test_old_opsets(tmp_path, opset):
    assert_same_function(export(trained_cnn(), tmp_path / "model.onnx", opset_version=opset), trained_cnn())


def test_a_free_length(tmp_path):
    assert_same_function(export(module := classifier("gru"), tmp_path / "model.onnx", free=(0, 2)), module, 50)


def model_of(nodes, constants, shape, opset=17):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


GRU_WEIGHTS = floats(1, 9, 6), floats(1, 9, 3), floats(1, 18)
# Settings that no exporter above writes: (operator, opset, further inputs, attributes), on an input of (2, 4, 6).
OPERATORS = [
    ("Conv", 11, [floats(3, 4, 4)], {"auto_pad": "SAME_LOWER", "strides": [2]}),
    ("Conv", 11, [floats(3, 4, 3), floats(3)], {"pads": [2, 0]}),
    ("ConvTranspose", 11, [floats(4, 3, 3)], {"pads": [1, 0], "strides": [2]}),
    ("MaxPool", 12, [], {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_UPPER"}),
    ("MaxPool", 12, [], {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}),
    ("AveragePool", 11, [], {"kernel_shape": [4], "pads": [1, 2]}),
    ("LpNormalization", 11, [], {"axis": 1}),
    ("Slice", 13, [[-2], [-100], [2], [-2]], {}),
    ("Pad", 18, [[0, 1, 2, 0, 2, 1]], {"mode": "edge"}),
    ("Pad", 7, [], {"pads": [0, 1, 2, 0, 0, 1], "value": 3.0}),
    ("Gather", 13, [[[-1, 0], [2, 2]]], {"axis": -1}),
    ("Clip", 7, [], {"min": -0.5}),
    ("ReduceL2", 18, [[1]], {"keepdims": 0}),
    ("ReduceProd", 13, [], {"axes": [-1]}),
    ("Softmax", 11, [], {"axis": 1}),
    ("Softmax", 13, [], {"axis": 1}),
    ("HardSigmoid", 11, [], {}),
    ("Selu", 11, [], {}),
    ("GRU", 14, GRU_WEIGHTS, {"hidden_size": 3, "direction": "reverse"}),
    ("GRU", 14, GRU_WEIGHTS, {"hidden_size": 3, "linear_before_reset": 1, "activations": ["Sigmoid", "Softsign"]}),
    ("RNN", 14, [floats(1, 3, 6), floats(1, 3, 3)], {"hidden_size": 3, "clip": 0.7}),
]


@pytest.mark.parametrize(("op", "opset", "inputs", "attributes"), OPERATORS, ids=[case[0] for case in OPERATORS])
def test_operators_agree_with_onnxruntime(op, opset, inputs, attributes):
    constants, x = {f"c{k}": value for k, value in enumerate(inputs)}, floats(2, 4, 6)
    nodes = [helper.make_node(op, ["x", *constants], ["z"], **attributes), helper.make_node("Neg", ["z"], ["y"])]
    model = model_of(nodes, constants, x.shape, opset)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]
    found = TorchGraph(model, ["x"], "y")(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(found, expected.reshape(2, -1), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("after", [lambda z: z, lambda z: (1000 * z).softmax(1), lambda z: (z.argmax(1), z)])
def test_an_export_audits_to_the_figure_of_its_module(tmp_path, assert_as_the_module, after):
    result = audited(export(Wrapped(trained_cnn(), after=after), tmp_path / "model.onnx", free=()))
    assert_as_the_module(result)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        samples = tones(100, seed=3).samples
        self.rows = iter(rails(samples / samples.abs().square().mean(1, keepdim=True).sqrt()).split(1))

    def get_next(self):
        return next(({"input0": row.numpy()} for row in self.rows), None)


QUANTISERS = {
    "dynamic": lambda *paths: quantization.quantize_dynamic(*paths, weight_type=quantization.QuantType.QUInt8),
    "qdq": lambda *paths: quantization.quantize_static(*paths, Calibration(), per_channel=True),
    "operators": lambda *paths: quantization.quantize_static(
        *paths, Calibration(), quantization.QuantFormat.QOperator, activation_type=quantization.QuantType.QUInt8
    ),
}


@pytest.mark.parametrize("kind", QUANTISERS)
@pytest.mark.usefixtures("unrendered")
def test_an_int8_model_is_judged_frame_by_frame_and_is_no_safer(tmp_path, plain_db, kind):
    QUANTISERS[kind](export(trained_cnn(), tmp_path / "float.onnx"), path := tmp_path / "int8.onnx")
    receiver = fp.load_receiver(path, classes=CLASSES, scale="unit-power")
    result = fp.audit(receiver, FRAMES, threats="worst-case", device="cpu", evidence=True, psr_db=range(-20, 1, 2))
    assert (half_db(result), result.record["notes"]) == (pytest.approx(plain_db, abs=0.5), [])
    result.save(tmp_path / "out")
    evidence, session = np.load(tmp_path / "out/evidence/worst-case.min-power.npz"), onnxruntime.InferenceSession(path)
    inputs = receiver.inputs(torch.from_numpy(evidence["received"][-1])).numpy()
    decisions = [session.run(None, {"input0": row[None]})[0].argmax() for row in inputs]
    assert evidence["fooled"][-1].all()
    assert (decisions != evidence["label"]).all()


def with_operator(path, op, **attributes):
    """The model in this file, with an operator on its input."""
    model = onnx.load(path)
    model.graph.node[0].input[0] = "changed"
    model.graph.node.insert(0, helper.make_node(op, ["input0"], ["changed"], **attributes))
    onnx.save(model, path)
    return path


def test_an_unknown_operator_is_named_and_the_result_is_marked_weaker(tmp_path, plain_db):
    path = with_operator(export(trained_cnn(), tmp_path / "model.onnx"), "Shrink", lambd=1e-4)
    assert fp.inspect(path)["unsupported_operators"] == ["Shrink"]
    result = audited(path)
    assert any("Shrink" in note and "weaker" in note for note in result.record["notes"])
    assert plain_db - 1 < half_db(result) < plain_db + 3


def test_a_twin_that_disagrees_is_never_used(tmp_path, monkeypatch):
    from fadeproof.receivers.onnx import graph

    monkeypatch.setitem(graph.OPERATORS, "Relu", lambda node, x: x.abs())
    receiver, _ = adapt(fp.load_receiver(export(trained_cnn(), tmp_path / "m.onnx"), scale="unit-power"), FRAMES, CPU)
    assert receiver.twin is None
    assert "differs" in receiver.no_twin


def masked(mask):
    return Wrapped(trained_cnn(), after=lambda z: z + torch.tensor([0, 0, 0, 0, mask]))


@pytest.mark.parametrize("mask", [-1e4, -1e9, -torch.inf])
def test_a_masked_output_neither_hides_a_wrong_twin_nor_costs_a_right_one(tmp_path, monkeypatch, mask):
    from fadeproof.receivers.onnx import graph

    receiver = fp.load_receiver(export(masked(mask), tmp_path / "m.onnx"), classes=CLASSES, scale="unit-power")
    frames = FRAMES.select(classes=CLASSES[:4])
    assert adapt(receiver, frames, CPU)[0].twin is not None
    monkeypatch.setitem(graph.OPERATORS, "Relu", lambda node, x: nn.functional.leaky_relu(x, 0.1))
    assert "differs" in adapt(receiver, frames, CPU)[0].no_twin


def test_a_mask_is_no_weight_to_train(tmp_path):
    def sizes(module):
        model = onnx.load(export(module, tmp_path / "m.onnx"))
        graph = TorchGraph(model, ["input0"], model.graph.output[0].name)
        return sorted(weight.numel() for weight in trainable_weights(graph).values())

    assert sizes(masked(-1e9)) == sizes(trained_cnn()) != sizes(masked(-1.0))


def test_an_auxiliary_head_is_passed_over_whatever_else_it_is_called(tmp_path):
    module = Wrapped(trained_cnn(), after=lambda z: (-z, z))
    path = export(module, tmp_path / "m.onnx", output_names=["aux_logits", "output"])
    assert audited(path).record["clean_accuracy"] > 0.9


class Polar(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = trained_cnn()

    def forward(self, amplitude, phase):
        return self.inner(torch.stack([amplitude * phase.cos(), amplitude * phase.sin()], 1))


def test_two_inputs_take_a_front_end(tmp_path, assert_as_the_module):
    path = export(Polar(), tmp_path / "model.onnx", inputs=(torch.ones(1, 32), torch.zeros(1, 32)))
    with pytest.raises(fp.InputError, match="--front-end"):
        audited(path)
    (tmp_path / "polar.py").write_text("def polar(x):\n    return {'input1': x.angle(), 'input0': x.abs()}\n")
    assert_as_the_module(audited(path, front_end=f"{tmp_path}/polar.py:polar"))


def test_different_weights_have_different_hashes(tmp_path):
    paths = [export(module, tmp_path / f"{k}.onnx") for k, module in enumerate([trained_cnn(), classifier("gru")])]
    assert len({fp.load_receiver(path).digest() for path in paths}) == 2


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_named(tmp_path, share):
    data = (path := export(trained_cnn(), tmp_path / "model.onnx")).read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(fp.InputError, match=r"model\.onnx"):
        fp.load_receiver(path)


def test_a_missing_extra_names_its_command(tmp_path, monkeypatch):
    path = export(trained_cnn(), tmp_path / "model.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(fp.InputError, match=r"pip install '\.\[onnx\]'"):
        fp.load_receiver(path)


@pytest.mark.usefixtures("unrendered")
def test_the_public_model_as_typed(cli, public_data, tmp_path):
    model = public_data / "model-onnx-cgd-10a" / "cgd_model_10a.onnx"
    words = "--snr", "10:18", "--model", model, "--threat", "worst-case", "--frames", 256, "--out", tmp_path
    assert "scale unit-l1" in cli("audit", public_data / "rml2016-04c", *words).stdout
    record = json.loads((tmp_path / "results.json").read_text())
    curve = record["curves"][0]
    assert 0.83 <= record["clean_accuracy"] <= 0.94  # SOURCE.txt: 87% of all such frames
    assert curve["success"][curve["budget_db"].index(0)] >= 0.99
