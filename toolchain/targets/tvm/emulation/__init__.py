"""Checks an aarch64 file under qemu-user, in TVM's own runtime for that CPU."""
