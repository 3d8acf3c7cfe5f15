from pathlib import Path

import fadeproof as fp

from toys import CLASSES, linear

STORED = Path(__file__).parents[1] / "stored"


def test_a_model_in_the_place_of_the_data(cli, tmp_path):
    assert "Give it as --model" in cli("audit", STORED / "export-1.onnx", "--out", tmp_path, status=2).stderr


def test_a_model_without_its_data_is_told_that_the_frames_were_generated(cli, tmp_path):
    fp.export(fp.Receiver(linear(), CLASSES, "none", samples=32), tmp_path / "model.onnx")
    refusal = cli("stress", "--model", tmp_path / "model.onnx", "--frames", 20, "--out", tmp_path, status=2).stderr
    assert ("generated frames: " in refusal, "has no class '8PSK'" in refusal) == (True, True)
