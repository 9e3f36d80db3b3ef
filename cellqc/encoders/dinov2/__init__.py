"""DINOv2, converted to an ONNX graph with integer weights."""
