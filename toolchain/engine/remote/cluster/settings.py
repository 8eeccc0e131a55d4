"""The address of the Dask scheduler, and whether it may be trusted. Nothing else is imported unless one is set."""

import ipaddress
import os
import re

from toolchain.addresses import without_secrets
from toolchain.errors import BuildError

VARIABLE = "EDGEKILN_CLUSTER"
TRUST = "EDGEKILN_CLUSTER_TRUST_NETWORK"
AUTHENTICATED = ("tls", "wss")  # Dask then demands a certificate of each member


def scheduler_address() -> str:
    """Returns the scheduler's address, if one is set, without any user or password: Dask has no use for them."""
    address = os.environ.get(VARIABLE, "").strip()
    if not address:
        return ""
    return without_secrets(address if "://" in address else f"tcp://{address}")


def require_trust(address: str) -> None:
    """Refuses an address at which anyone on the network could run code here, unless the user has allowed that."""
    scheme, _, place = address.partition("://")
    if scheme.lower() in AUTHENTICATED or _is_loopback(place) or os.environ.get(TRUST, "").strip() == "1":
        return
    raise BuildError(
        f"{VARIABLE} is {address}, which is open: whoever can reach that cluster can read your models and images, "
        "and run code on this machine.",
        f"Use a tls:// address, or an SSH tunnel to 127.0.0.1. If you trust everyone on that network, set {TRUST}=1.",
    )


def _is_loopback(place: str) -> bool:
    """Says whether an address is this machine's, by its spelling alone: a name may resolve to anything."""
    host = re.sub(r":[0-9]+/?$", "", place).strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
