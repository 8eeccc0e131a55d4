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
    description: Text | None = Field(None, description="What the model is for, for its card.")
    license: Text | None = Field(
        None, description="An SPDX expression or a name. Unless set, the one that the source states."
    )
    license_file: Text | None = Field(None, description="The licence's text, to ship with the model.")
    labels: Text | None = Field(
        None, description="A file of class names in the model's order. Unless set, the dataset's or the source's."
    )
    self_test: Annotated[Literal["synthetic", "real"], AnyCase] = Field(
        "synthetic", description="`real` ships validation samples as the self-test's inputs."
    )
    source_url: Text | None = Field(
        None, description="Where the model comes from, for credit. Unless set, the source's address if that is public."
    )
    report_images: bool | None = Field(
        None,
        description="Unless set, only `report-private.html` shows validation images. "
        "True puts them in `report.html` too, and false in neither.",
    )
    frigate: bool = Field(False, description="Fits a detector to Frigate, and writes its `model:` block.")
