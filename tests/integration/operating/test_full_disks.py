"""A real server with a small file system of its own, which fills."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from payonce.cli.serve import FIRST_KEY_FILE
from payonce.demo.server import PAYONCE, ServerProcess, wait_until
from payonce.demo.shop import Shop
from tests.integration.operating.test_metrics_logs_and_pruning import figures

DISK_BYTES = 8 << 20
IN_A_NAMESPACE = ("unshare", "--user", "--map-root-user", "--mount")

can_mount = shutil.which("unshare") and not subprocess.run([*IN_A_NAMESPACE, "true"]).returncode
needs_mount = pytest.mark.skipif(not can_mount, reason="needs a mount namespace")


@contextmanager
def on_small_disk(folder, *options, filled=0, tmpdir=False, **settings):
    """Yields the shop, and the disk as seen from here. Only the server has it mounted."""
    (folder / "disk").mkdir()
    script = (
        f"mount -t tmpfs -o size={DISK_BYTES} small disk && head -c {filled} /dev/zero >disk/filler"
        f' && exec env {"TMPDIR=disk" * tmpdir} "$@"'
    )
    program = (*IN_A_NAMESPACE, "sh", "-c", script, "sh", *PAYONCE)
    with ServerProcess(folder, program=program, **settings) as server:
        # With this set, `start` does not look for the first key, which may be on that disk.
        server.client.headers["Authorization"] = "none"
        server.start(*options)
        seen = Path(f"/proc/{server.process.pid}/cwd")
        (saved,) = seen.rglob(FIRST_KEY_FILE)
        server.client.headers["Authorization"] = f"Bearer {saved.read_text().strip()}"
        yield Shop(server), seen / "disk"


def fill(disk):
    room = os.statvfs(disk)
    assert room.f_blocks * room.f_frsize == DISK_BYTES
    with (disk / "filler").open("ab", buffering=0) as filler:
        filler.write(bytes(room.f_bavail * room.f_frsize))


def health(shop):
    return shop.client.get("/health").status_code


def pay_on_both_workers(shop):
    assert wait_until(lambda: shop.server.output.count("worker_started") == 2)
    shop.client.headers["Connection"] = "close"
    with ThreadPoolExecutor(8) as threads:
        assert {paid["state"] for paid in threads.map(shop.payment, [1000] * 40)} == {"succeeded"}


def counted_payments(shop):
    lines = shop.client.get("/metrics").raise_for_status().text.splitlines()
    paid = "\n".join(line for line in lines if 'route="/payments"' in line)
    return figures(paid).get("request_seconds_count")


def assert_no_worker_died(shop):
    assert shop.server.stop() == 0
    assert shop.server.output.count("worker_started") == 2
    assert "Traceback" not in shop.server.output


@needs_mount
def test_health_is_503_while_the_databases_disk_is_full(tmp_path):
    with on_small_disk(tmp_path, database_url="sqlite:///disk/payonce.db") as (shop, disk):
        shop.payment(1000)
        fill(disk)

        assert shop.pay(1000).status_code == 503
        assert wait_until(lambda: health(shop) == 503, 10)
        (disk / "filler").unlink()
        assert wait_until(lambda: health(shop) == 200)
        assert shop.payment(1000)["state"] == "succeeded"


@needs_mount
def test_health_is_503_when_there_is_some_room_but_not_for_a_payment(tmp_path):
    with on_small_disk(tmp_path, database_url="sqlite:///disk/payonce.db") as (shop, disk):
        fill(disk)
        os.truncate(disk / "filler", (disk / "filler").stat().st_size - (64 << 10))

        assert shop.pay(1000).status_code == 503
        assert wait_until(lambda: health(shop) == 503, 5)


@pytest.mark.sqlite
def test_a_flood_of_health_checks_writes_once_a_second(world, tmp_path):
    def written():
        world.finish(*(world.begin("GET", "/health", api_key=None) for _ in range(20)))
        return next(tmp_path.glob("payonce-0.db-wal")).stat().st_size

    first, second = written(), written()
    world.advance(1.1)

    assert first == second < written()


@pytest.mark.each_database
def test_health_checks_give_nobody_a_session(world):
    for _ in range(2):
        assert world.get("/health").status_code == 200
        world.advance(1)
    cookie = {"Cookie": "payonce_session=health"}

    assert world.run(world.begin("GET", "/console", headers=cookie)).status_code == 303


@needs_mount
def test_workers_serve_and_add_up_their_metrics_when_tmpdir_fills(tmp_path):
    with on_small_disk(tmp_path, "--workers", "2", tmpdir=True) as (shop, disk):
        assert wait_until(lambda: shop.server.output.count("worker_started") == 2)
        fill(disk)
        pay_on_both_workers(shop)

        assert {counted_payments(shop) for _ in range(8)} == {40}
        assert health(shop) == 200
        assert_no_worker_died(shop)


@needs_mount
@pytest.mark.parametrize("room", [0, 4096])
def test_workers_start_on_a_full_tmpdir_and_catch_up_once_it_has_room(tmp_path, room):
    options = {"tmpdir": True, "filled": DISK_BYTES - room}
    with on_small_disk(tmp_path, "--workers", "2", **options) as (shop, disk):
        pay_on_both_workers(shop)
        (disk / "filler").unlink()

        def has_caught_up():
            pay_on_both_workers(shop)
            paid.append(40)
            return {counted_payments(shop) for _ in range(8)} == {sum(paid)}

        paid = [40]
        assert wait_until(has_caught_up)
        assert_no_worker_died(shop)


def test_workers_start_with_no_temporary_directory_at_all(tmp_path):
    script = "import tempfile; tempfile.tempdir = 'missing'; import payonce.__main__"
    with ServerProcess(tmp_path, program=(sys.executable, "-c", script)) as server:
        server.start("--workers", "2")
        pay_on_both_workers(Shop(server))

        assert_no_worker_died(Shop(server))
