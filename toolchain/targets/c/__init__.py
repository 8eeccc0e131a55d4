"""The C that bundles ship: a library that depends on no vendor, and a description of each model for it."""

from pathlib import Path

C_SOURCES = Path(__file__).with_name("sources")  # the library, and the templates of a model's files
