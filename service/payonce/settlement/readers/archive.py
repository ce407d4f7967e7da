"""The files in a ZIP archive, each unpacked to disk in its turn."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from payonce.settlement.readers.files import MAX_FILE_BYTES, MAX_ID_CHARACTERS, Malformed

BEGINNINGS = (b"PK\x03\x04", b"PK\x05\x06")
MAX_MEMBERS = 10_000

_LISTING = b"PK\x01\x02"
_OF_OFFICE = ("xl/", "[Content_Types].xml", "mimetype")
_DAMAGE = (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)
_DAMAGED = "the archive or workbook is damaged; download it again"


class Archive:
    def __init__(self, content: BinaryIO) -> None:
        # The library loads the whole list of members before it can be asked how many there are.
        chunks = iter(lambda: content.read(1 << 20), b"")
        if sum(chunk.count(_LISTING) for chunk in chunks) > MAX_MEMBERS:
            raise Malformed(f"the archive holds over {MAX_MEMBERS:,} files", 1)
        try:
            self._zip = ZipFile(content)
        except _DAMAGE:
            raise Malformed(_DAMAGED, 1) from None
        finally:
            content.seek(0)
        self.is_workbook = any(name.startswith(_OF_OFFICE) for name in self._zip.namelist())

    def members(self) -> list[ZipInfo]:
        """In the order of their names, without what a desktop adds by itself."""
        members = [each for each in self._zip.infolist() if _is_own(each.filename)]
        # The library gives no more of a member than its stated size.
        if sum(each.file_size for each in members) > MAX_FILE_BYTES:
            raise Malformed(f"the archive unpacks to over {MAX_FILE_BYTES >> 20} MiB", 1)
        if sum(each.compress_size for each in members) > MAX_FILE_BYTES:
            raise Malformed(_DAMAGED, 1)
        for member in members:
            if member.flag_bits & 1:
                raise Malformed("the archive has a password; unpack it, and use its files", 1)
            # Other methods unpack a whole block at once, however large it turns out to be.
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise Malformed("the archive is packed in an unusual way; unpack it first", 1)
        return sorted(members, key=lambda each: each.filename)

    @contextmanager
    def opened(self, member: ZipInfo) -> Iterator[BinaryIO]:
        """Whatever is wrong with the member is told with its name."""
        try:
            with TemporaryFile() as file:
                self._unpack(member, file)
                yield file
        except Malformed as error:
            cause = f"{error.cause} (in {member.filename[:MAX_ID_CHARACTERS]!r} of the archive)"
            raise Malformed(cause, error.line, error.column) from None

    def _unpack(self, member: ZipInfo, file: BinaryIO) -> None:
        try:
            if member.header_offset < 0:
                raise BadZipFile
            with self._zip.open(member) as packed:
                shutil.copyfileobj(packed, file)
        except _DAMAGE:
            raise Malformed(_DAMAGED, 1) from None
        file.seek(0)


def _is_own(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_hidden = name.startswith(".") or path.startswith("__MACOSX/")
    return not is_hidden and name.lower() not in ("", "thumbs.db", "desktop.ini")
