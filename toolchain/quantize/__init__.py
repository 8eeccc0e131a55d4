"""Int8 quantization with Intel Neural Compressor."""
