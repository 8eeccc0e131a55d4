"""Archives, made in memory."""

import io
import tarfile
import zipfile


def packed(kind, files):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{kind}") as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                if isinstance(data, str):
                    member.type = tarfile.SYMTYPE
                    member.linkname = data
                    data = b""
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
