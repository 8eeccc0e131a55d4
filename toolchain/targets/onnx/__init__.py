"""The int8 model for onnxruntime."""
