"""Trace a model's computation once, and write it as ONNX or as C."""
