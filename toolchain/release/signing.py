"""Signatures by OpenSSH's ssh-keygen, so that the user's key, agent or hardware token just works.

What is signed is SHA256SUMS. The signature lies beside the bundle, which stays reproducible.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from toolchain.config.text import read_text
from toolchain.errors import BuildError

NAMESPACE = "edgekiln"  # so that a signature made for another purpose does not count
PUBLIC_KEY = r"(?:^|\s)((?:sk-)?(?:ssh|ecdsa)-\S+ +AAAA[\w+/=]+)"


def signature_path(bundle: Path) -> Path:
    """Returns where a bundle's signature lies. A folder has that of the archive that it was unpacked from."""
    if bundle.name in ("", ".."):
        bundle = bundle.resolve()
    if bundle.is_dir():
        return bundle.with_name(f"{bundle.name}.tar.gz.sig")
    return bundle.with_name(f"{bundle.name}.sig")


def sign(sums: bytes, key: Path) -> bytes:
    """Returns the signature of a bundle's checksums."""
    if not key.is_file():
        raise BuildError(f"The key {key} does not exist.", f"Make one with `ssh-keygen -t ed25519 -f {key}`.")
    done = _ssh_keygen(["-Y", "sign", "-f", str(key), "-n", NAMESPACE], sums)
    if done.returncode:
        raise BuildError(
            f"{key} did not sign: {_complaint(done)}",
            "Name an OpenSSH private key that only you can read, or a public key whose private half ssh-agent holds.",
        )
    return done.stdout


def signer(sums: bytes, signature: Path, keys: Path) -> str:
    """Returns the type and fingerprint of the key among `keys` that signed, and refuses any other signature."""
    text = read_text(keys, str(keys))
    lines = [line for line in text.splitlines() if not line.strip().startswith("#")]
    trusted = [match[1] for line in lines if (match := re.search(PUBLIC_KEY, line))]
    if not trusted:
        what = "is a private key" if "PRIVATE KEY" in text else "holds no OpenSSH public key"
        raise BuildError(f"{keys} {what}.", "Name the signer's .pub file, or a file with one such key in each line.")
    if not signature.is_file():
        raise BuildError(
            f"There is no signature: {signature} does not exist.", "Ask for it, or name it with --signature."
        )
    with tempfile.TemporaryDirectory() as scratch:
        allowed = Path(scratch, "allowed_signers")
        allowed.write_text("".join(f"signer {key}\n" for key in trusted))
        done = _ssh_keygen(
            ["-Y", "verify", "-f", str(allowed), "-I", "signer", "-n", NAMESPACE, "-s", str(signature)], sums
        )
    if done.returncode:
        raise BuildError(
            f"{signature} is not a signature of this bundle by a key in {keys}. {_complaint(done)}",
            "Do not trust the bundle. If you rebuilt it yourself, sign it again.",
        )
    return done.stdout.decode().strip().rpartition(" with ")[2]


def _ssh_keygen(arguments: list[str], message: bytes) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["ssh-keygen", *arguments], input=message, capture_output=True, check=False)
    except FileNotFoundError:
        raise BuildError("Signatures need ssh-keygen, 8.1 or newer.", "Install OpenSSH's client.") from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    """Returns the last line that ssh-keygen wrote to stderr, if it wrote any."""
    return "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
