"""ONNX models: verdicts from onnxruntime, and gradients from a torch copy of the graph."""
