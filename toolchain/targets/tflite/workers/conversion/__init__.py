"""From the all-int8 ONNX model to a full-integer TFLite file with the same ranges."""
