"""Ways to a device's shell and files. They drive the user's own ssh and adb, so that their settings hold."""

from toolchain.devices.workers.links.adb import Adb
from toolchain.devices.workers.links.base import Link
from toolchain.devices.workers.links.local import Local
from toolchain.devices.workers.links.ssh import Ssh

# For a server, the agent runs here, and its runtime speaks to the board.
LINKS: dict[str, type[Link]] = {"local": Local, "ssh": Ssh, "adb": Adb, "rpc": Local, "rknn": Local}
