"""Checks on an Office file's container, made before anything in it is unpacked."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.core.errors import GatewayError, InvalidInput, TooLarge

MAX_UNPACKED_BYTES = 500 * 2**20
MAX_XML_BYTES = 100 * 2**20

_OLE_SIGNATURE = bytes.fromhex("d0cf11e0a1b11ae1")
_MEDIA_FOLDERS = ("/media/", "/embeddings/", "/fonts/")


@contextmanager
def reading_office_file(data: bytes, kind: str) -> Iterator[None]:
    """Refuse an encrypted or oversized file, and report a parser's failure as damage."""
    if data.startswith(_OLE_SIGNATURE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise InvalidInput("the file is encrypted; save a copy without the password")
        raise InvalidInput(f"the file is in an older Office format; save it as {kind}")
    try:
        # zipfile stops at a member's declared size, so these sums can be trusted.
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.infolist()
        media = [part for part in parts if any(name in part.filename for name in _MEDIA_FOLDERS)]
        total = sum(part.file_size for part in parts)
        if (
            total > MAX_UNPACKED_BYTES
            or total - sum(part.file_size for part in media) > MAX_XML_BYTES
        ):
            raise TooLarge(
                f"the file unpacks to more than {MAX_XML_BYTES >> 20} MiB of text or "
                f"{MAX_UNPACKED_BYTES >> 20} MiB in all; split it"
            )
        yield
    except GatewayError:
        raise
    except Exception as error:
        # The parsers raise whatever a damaged file leads them to, and may quote it.
        raise InvalidInput(
            f"the file is corrupt or is not {kind} ({type(error).__name__}); save it again"
        ) from None
