"""The [devices.NAME] tables of models.toml."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from toolchain.config.section import Positive, Section
from toolchain.config.values import AnyCase, OneOrMany, Text
from toolchain.config.variants import without_precision

# No part may start with a dash, which ssh and adb would take for an option.
HOST = r"(?P<host>\w[\w.-]*|\[[0-9a-f:.]+(?:%\w+)?\])"
PORT = r"(?P<port>[0-9]{1,5})"
ADDRESSES = {
    "local": "local",
    "ssh": rf"ssh://(?:(?P<user>\w[\w.@-]*)@)?{HOST}(?::{PORT})?/?",
    "adb": r"adb://(?P<host>\w[\w.:-]*)?/?",
    "rknn": r"rknn://(?P<host>\w[\w.:-]*)?/?",
    "rpc": rf"rpc://{HOST}:{PORT}(?:/[\w.-]*)?",
}
FORMS = "`local`, `ssh://[user@]host[:port]`, `adb://[serial]`, `rknn://[serial]` or `rpc://host:port[/key]`"
ONLY_FOR = {"identity": ("ssh",), "known_hosts": ("ssh",), "unit": ("local", "ssh", "adb", "rknn")}
SERVERS = ("rpc", "rknn")  # these have no shell: a runtime on this machine speaks to them


def parse_address(address: str) -> tuple[str, dict[str, str]]:
    """Returns the kind of an address, and whichever of `user`, `host` and `port` it has."""
    for kind, pattern in ADDRESSES.items():
        match = re.fullmatch(pattern, address, re.ASCII | re.IGNORECASE)
        if match is None:
            continue
        parts = {name: part for name, part in match.groupdict().items() if part}
        if 0 < int(parts.get("port", 1)) < 2**16:
            return kind, parts
    # The address is not repeated, for it may hold a password.
    raise ValueError(f"write {FORMS}")


def _address(text: str) -> str:
    parse_address(text.strip())
    scheme, separator, rest = text.strip().partition("://")
    return scheme.lower() + separator + rest


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("may not hold a line break or another control character")
    return text


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"{name!r} is not the name of an environment variable")
    return name


Line = Annotated[Text, AfterValidator(_one_line)]
Patterns = Annotated[tuple[Annotated[Text, AnyCase], ...], OneOrMany]


def names_variant(pattern: str, target: str, variant: str) -> bool:
    """Says whether a pattern names a variant by its target, its name, or its name without the precision.

    `*` is a wildcard.
    """
    names = (target, variant, without_precision(variant))
    return any(fnmatchcase(name.lower(), pattern) for name in names)


class DeviceSettings(Section):
    address: Annotated[str, AfterValidator(_address)] = Field(description=f"How to reach the device: {FORMS}.")
    runs: Patterns = Field(
        min_length=1,
        description="The targets or variants that run on this device, such as `edgetpu`, `rknn-rk3588` or `tvm-rpi5`. "
        "`*` is a wildcard.",
    )
    python: Line | None = Field(
        None,
        description="The Python that runs the compiled file. It needs numpy and the vendor's runtime. The default is "
        "`python3` on a board, and the target's own toolchain on this machine.",
    )
    unit: Line | None = Field(
        None, description="Which of the device's accelerators to use, as its runtime names it, such as `usb:0`."
    )
    variables: dict[Annotated[str, AfterValidator(_variable)], Annotated[str, AfterValidator(_one_line)]] = Field(
        default_factory=dict, description="A table of environment variables for the device's Python."
    )
    folder: Line | None = Field(
        None, description="The folder on the device for a job's files. The default on a board is `/tmp`."
    )
    identity: Line | None = Field(
        None, description="An SSH private key to use in place of your agent and your usual keys."
    )
    known_hosts: Line | None = Field(
        None, description="A file with the board's SSH host key, to use in place of your own `known_hosts`."
    )
    timeout: Positive = Field(20, description="The seconds of silence after which an SSH connection counts as lost.")
    validates: bool = Field(
        True, description="If false, the device is used only by `doit bench`, and not for validation."
    )
    emulated: bool = Field(
        False, description="Set this if the device is an emulator. Reports then say so, and it is never timed."
    )
    revision: Text | None = Field(
        None, description="Any text. Change it to validate on the device again, for example after upgrading its system."
    )

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for key, kinds in ONLY_FOR.items():
            if getattr(self, key) and self.kind not in kinds:
                raise ValueError(f"`{key}` has no meaning for this address, only for {', '.join(kinds)}")
        return self

    @property
    def kind(self) -> str:
        return parse_address(self.address)[0]

    @property
    def place(self) -> str:
        """The address without its user or key."""
        kind, parts = parse_address(self.address)
        if kind == "local":
            return kind
        host_and_port = ":".join(parts[key] for key in ("host", "port") if key in parts)
        return f"{kind}://{host_and_port}"

    @property
    def lock(self) -> str:
        """The name of the lock that a step holds while it uses the device.

        All devices on adb have one lock, since they share adb's server, which ends with the step that started it.
        """
        return "adb" if self.kind in ("adb", "rknn") else self.place.lower()

    @property
    def is_emulator(self) -> bool:
        return self.emulated or self.address.startswith("adb://emulator-")

    def matches(self, target: str, variant: str) -> bool:
        return any(names_variant(pattern, target, variant) for pattern in self.runs)
