"""Coral Edge TPUs: full-integer TFLite, then the user's edgetpu_compiler."""
