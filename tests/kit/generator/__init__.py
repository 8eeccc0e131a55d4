"""Seeded small graphs, made of what PyTorch, tf2onnx, PaddlePaddle and Ultralytics really export."""
