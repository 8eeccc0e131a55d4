"""The converter to full-integer TFLite, which several targets share. It is no target itself."""
