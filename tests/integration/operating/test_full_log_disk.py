import resource

import pytest

from tests.integration.operating.test_server_process import assert_recovers, assert_refused_for_now
from tests.support.processes import serving


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_log_on_the_same_full_disk_changes_no_answer(tmp_path):
    with serving(tmp_path) as shop:
        before, pid = [shop.payment(1006)], shop.server.process.pid
        room = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, room[1]))
        assert_refused_for_now(shop, ["a", "b"])

        resource.prlimit(pid, resource.RLIMIT_FSIZE, room)
        assert_recovers(shop, before, ["a", "b"])
