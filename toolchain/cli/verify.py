"""`edgekiln verify` and `edgekiln sign`."""

import sys
from pathlib import Path

from toolchain.cli import Commands
from toolchain.engine.files import replacing
from toolchain.errors import BuildError, abbreviate
from toolchain.release import signing
from toolchain.release.contents import SUMS
from toolchain.release.integrity import intact
from toolchain.terminal.steps import printable


def register(commands: Commands) -> None:
    command = commands.add_parser("verify", help="check bundles against their manifests, and their signatures")
    command.add_argument("bundles", nargs="+", type=Path, metavar="BUNDLE", help="a .tar.gz, or its unpacked folder")
    command.add_argument("--key", type=Path, help="demands a signature by an OpenSSH public key in this file")
    command.add_argument("--signature", type=Path, metavar="FILE", help="default: BUNDLE.sig")
    command.set_defaults(run=verify)

    command = commands.add_parser("sign", help="sign bundles with an SSH key, writing BUNDLE.sig")
    command.add_argument("bundles", nargs="+", type=Path, metavar="BUNDLE")
    command.add_argument(
        "--key",
        type=Path,
        required=True,
        help="a private key, or the public half of one in ssh-agent",
    )
    command.set_defaults(run=sign)


def verify(bundles: list[Path], key: Path | None, signature: Path | None) -> int:
    if signature and not key:
        raise BuildError("A signature proves nothing without the signer's key.", "Add --key with their .pub file.")
    failed = False
    for bundle in _without_signatures(bundles):
        try:
            print(printable(_verified(bundle, key, signature or signing.signature_path(bundle))), flush=True)
        except BuildError as error:
            print(f"error: {printable(str(error))}", file=sys.stderr)
            failed = True
    return 1 if failed else 0


def sign(bundles: list[Path], key: Path) -> None:
    for bundle in _without_signatures(bundles):
        contents, _ = intact(bundle)
        signature = signing.sign(contents.indexes[SUMS], key)
        with replacing(signing.signature_path(bundle)) as temporary:
            temporary.write_bytes(signature)
        print(printable(f"Wrote {signing.signature_path(bundle)}"))


def _verified(bundle: Path, key: Path | None, signature: Path) -> str:
    """Checks a bundle, and returns what is said of it if it is sound."""
    contents, manifest = intact(bundle)
    if key:
        signed = f"Signed by {signing.signer(contents.indexes[SUMS], signature, key)}."
    elif signature.exists():
        signed = "Its signature was not checked: add --key."
    else:
        signed = "No signature was checked."
    project = manifest.project
    models = abbreviate((each.name for each in manifest.models), 6)
    return (
        f"{bundle}: all {len(contents.hashes)} files are intact. {signed}\n"
        f"  {project.name} {project.version} for {manifest.variant}: {models}"
    )


def _without_signatures(paths: list[Path]) -> list[Path]:
    """Leaves out the signatures that a pattern such as `artifacts/release/*` names too."""
    return [path for path in paths if path.suffix != ".sig"] or paths
