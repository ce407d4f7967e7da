"""Consistent copies of SQLite files that are in use."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import apsw

from payonce.db.sqlite import connect
from payonce.db.sqlite_setup import refuse_if_moved
from payonce.errors import CannotRun
from payonce_model.core.time import Instant


def back_up(copies: Mapping[Path, Path], now: Instant) -> None:
    """Copies each source, in order, to its target. The first target is the last to appear."""
    for target in copies.values():
        # SQLite would apply a log that it found beside the copy.
        for taken in (target, Path(f"{target}-wal"), Path(f"{target}-journal")):
            if os.path.lexists(taken):
                raise CannotRun(f"{taken} exists, and a backup never overwrites. Use a new name.")
    first = next(iter(copies.values()))
    try:
        with tempfile.TemporaryDirectory(prefix=".payonce-backup-", dir=first.parent) as scratch:
            for source, target in copies.items():
                _copy(source, Path(scratch, target.name), now)
            for target in reversed(list(copies.values())):
                os.link(Path(scratch, target.name), target)  # unlike a rename, it cannot overwrite
        _flush(first.parent)
    except (OSError, apsw.Error) as error:
        cause = getattr(error, "strerror", error)
        raise CannotRun(f"Cannot back up to {first}: {cause}.") from error


def _copy(source: Path, target: Path, now: Instant) -> None:
    target.touch(mode=0o600)
    with closing(connect(source)) as original, closing(connect(target)) as copy:
        refuse_if_moved(original, source)
        with copy.backup("main", original, "main") as copying:
            copying.step()  # all in one step, so it is one read transaction and blocks no writer
        copy.pragma("journal_mode", "DELETE")
        if (verdict := copy.pragma("quick_check", 1)) != "ok":
            raise CannotRun(f"{source} is damaged, so no backup was made: {verdict}")
        if copy.table_exists("main", "installs"):
            now += copy.execute("SELECT coalesce(max(ahead), 0) FROM clocks").get
            # Whoever starts this copy then knows that it has gone back in time.
            copy.execute("UPDATE installs SET copied_at = coalesce(copied_at, ?)", (now,))
        # Free space can still hold secrets that an earlier release removed.
        copy.execute("VACUUM")
    _flush(target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
