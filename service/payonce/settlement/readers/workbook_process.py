"""The child process that unpacks a workbook. It is run by its path, so that it starts quickly.

It prints each row as a line of JSON, with an empty line after each sheet. Whatever the file makes
the native library do, only this process can come to harm.
"""

import sys
from decimal import Decimal
from zipfile import ZipFile

import msgspec
from python_calamine import CalamineWorkbook, CellError

MAX_MEMORY_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 256 << 20
MAX_PARTS = 1000

# Exit statuses. Python also gives the first for an exception, such as a failed import.
CANNOT_RUN, DAMAGED, UNPACKS_TOO_LARGE, OUT_OF_MEMORY = 1, 3, 4, 5


def main(path: str) -> int:
    # Other systems lack this limit or ignore it. The parent also watches, on all of them.
    if sys.platform == "linux":
        import resource

        inherited, _ = resource.getrlimit(resource.RLIMIT_DATA)
        most = min(inherited, MAX_MEMORY_BYTES) if inherited > 0 else MAX_MEMORY_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        # The library aborts when it is refused memory, which is no reason to write a core file.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        with ZipFile(path) as archive:
            sizes = [part.file_size for part in archive.infolist()]
            if len(sizes) > MAX_PARTS or sum(sizes) > MAX_UNPACKED_BYTES:
                return UNPACKS_TOO_LARGE
            # The library can stop before a part's checksum, and so miss a changed digit.
            if archive.testzip():
                return DAMAGED
        return _print_sheets(CalamineWorkbook.from_path(path))
    except MemoryError:
        return OUT_OF_MEMORY
    except KeyboardInterrupt:
        return CANNOT_RUN
    except BaseException as error:  # a panic in the library is not an Exception
        return OUT_OF_MEMORY if "Cell limit exceeded" in str(error) else DAMAGED


def _print_sheets(workbook: CalamineWorkbook) -> int:
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                # Left to itself, the library gives #N/A as an empty cell, which would be zero.
                for cells in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
                    texts = [cell if type(cell) is str else _text(cell) for cell in cells]
                    output.write(msgspec.json.encode(texts) + b"\n")
                output.write(b"\n")
                del sheet
    except OSError:
        return CANNOT_RUN
    return 0


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return cell.value if isinstance(cell, CellError) else str(cell)
    # The shortest text that gives this number is the one that was written. Past 15 digits a
    # spreadsheet has lost some, and the exponent says so.
    return format(Decimal(repr(cell)).normalize(), "f" if abs(cell) < 10**15 else "E")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
