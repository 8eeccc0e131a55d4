"""The full-integer TFLite file as a release, for the CPUs of a Raspberry Pi or an Android phone."""
