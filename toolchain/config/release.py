"""The [release] table of models.toml. [models.X.release] overrides it for one model."""

from typing import Annotated, Literal

from pydantic import Field

from toolchain.config.section import Section
from toolchain.config.values import AnyCase, Text

# In artifacts/, beside the models' folders.
REPORTS = ("report.json", "report.html", "report-private.html", "report.md", "junit.xml")
BUNDLE_FILES = (
    "manifest.json",
    "SHA256SUMS",
    "README.md",
    "selftest.py",
    "predict.py",
    "provenance.json",
    "bom.cdx.json",
)


class Release(Section):
    description: Text | None = Field(None, description="What the model is for. It appears on the model card.")
    license: Text | None = Field(
        None,
        description="The model's licence, as an SPDX expression or a name. The default is the licence that the source "
        "states.",
    )
    license_file: Text | None = Field(None, description="A file with the licence's text, to ship with the model.")
    labels: Text | None = Field(
        None,
        description="A file of class names, in the model's order. The default is the names in the dataset or the "
        "source.",
    )
    self_test: Annotated[Literal["synthetic", "real"], AnyCase] = Field(
        "synthetic",
        description="Whether the bundle's self-test has `synthetic` inputs or `real` ones. `real` ships some of your "
        "validation samples.",
    )
    source_url: Text | None = Field(
        None,
        description="The address at which the model's makers are credited. The default is the source's address, if "
        "that is public.",
    )
    report_images: bool | None = Field(
        None,
        description="If true, `report.html` shows validation samples. If false, no report does. By default, only "
        "`report-private.html` does.",
    )
    frigate: bool = Field(
        False,
        description="If true, a detector is [built for Frigate](../how-to/frigate.md), and its `model:` block is "
        "written.",
    )
