"""Two instances, the sandbox and a durable PostgreSQL, and the ways of hurting them."""

import signal
import time
from contextlib import ExitStack, closing, contextmanager

from payonce.demo.server import ServerProcess, wait_until
from payonce.demo.shop import Shop
from tests.support.accounts import config_with
from tests.support.postgres import Cluster, run_sql

PROVIDER_TIMEOUT = "1"
SECRET = "whsec_faults"
# Past a provider call's deadline, and past every timeout on a database connection.
PAUSE_SECONDS = 6
CUTS = 5


class Deployment:
    def __init__(self, cluster, sandbox, instances):
        self.cluster = cluster
        self.sandbox = sandbox
        self.instances = instances
        self.shop = Shop(instances[0])

    def sql(self, statement):
        return run_sql(self.cluster.url, statement)

    def kill(self, instance):
        assert instance.kill() == -signal.SIGKILL, "the instance had already ended"
        instance.start()

    def pause(self, instance):
        instance.process.send_signal(signal.SIGSTOP)
        time.sleep(PAUSE_SECONDS)
        instance.process.send_signal(signal.SIGCONT)

    def cut_connections(self, _):
        ours = "pg_stat_activity WHERE application_name = 'payonce'"
        for _ in range(CUTS):
            assert wait_until(lambda: self.sql(f"SELECT pg_terminate_backend(pid) FROM {ours}"))
            time.sleep(0.2)

    def crash_database(self, _):
        self.cluster.stop("immediate")
        assert self._health() == {503}
        self.cluster.start()
        assert wait_until(lambda: self._health() == {200}), "an instance did not come back"

    def _health(self):
        return {instance.client.get("/health").status_code for instance in self.instances}


FAULTS = (Deployment.kill, Deployment.crash_database, Deployment.cut_connections, Deployment.pause)


def add_second_account(folder, timeout=PROVIDER_TIMEOUT):
    """Every process that runs in the folder reads its settings."""
    config_with(folder, backup={"webhook_secret": SECRET, "provider_timeout": float(timeout)})


@contextmanager
def deployed(folder, endpoint_port):
    with ExitStack() as stack:
        add_second_account(folder)
        cluster = stack.enter_context(closing(Cluster(durable=True)))
        sandbox = stack.enter_context(ServerProcess(folder, "sandbox", webhook_secret=SECRET))
        settings = {
            "database_url": cluster.url,
            "sandbox_url": sandbox.url,
            "webhook_secret": SECRET,
            "provider_timeout": PROVIDER_TIMEOUT,
            "endpoint_allowed_hosts": f"127.0.0.1:{endpoint_port}",
        }
        first, second = (stack.enter_context(ServerProcess(folder, **settings)) for _ in range(2))
        sandbox.start("--webhook-url", f"{first.url}/webhooks/provider")
        first.start()
        second.start()
        deployment = Deployment(cluster, sandbox, [first, second])
        url = f"http://127.0.0.1:{endpoint_port}/events"
        deployment.shop.post("/endpoints", url=url).raise_for_status()
        yield deployment
