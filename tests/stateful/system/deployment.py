"""The whole service with its workers and the real sandbox, and what can befall its process."""

import asyncio
import shutil
import sys
from collections import namedtuple
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from payonce.db.port import Unavailable
from payonce_spec.invariants import check
from tests.stateful.ports import Ports, with_faults
from tests.support import restoring
from tests.support.world import World

CRASHES = ("crash_before_commit", "crash_after_commit")
COMMIT_FAULTS = (*CRASHES, "database_refuses", "commit_unacknowledged")
FAULTS = (*COMMIT_FAULTS, "answer_lost", "overlap")
# Most of a run's time would go to workers that look and find nothing.
POLL_SECONDS = 0.5

# What befalls a rule's work, after how many commits, and how many seconds then pass. A request
# that is to `overlap` is held back, and sent together with the next.
Course = namedtuple("Course", "fault commits seconds", defaults=(None, 0, 1))
CALM = Course()


class Template:
    """Our database and the sandbox's books, migrated once and copied for each run."""

    def __init__(self, folder):
        self._empty, self._run = folder / "empty", folder / "run"
        # At the path of the runs, since a database that has moved is taken for a restored one.
        self._url = f"sqlite:///{self._run}/payonce.db"
        self._run.mkdir()
        # Ids derive from the install's random seed, and must be the same in every session.
        with patch("secrets.token_hex", lambda length: "5e" * length):
            World(self._url).close()
        self._run.rename(self._empty)

    def new_url(self):
        shutil.rmtree(self._run, ignore_errors=True)
        shutil.copytree(self._empty, self._run)
        return self._url


class Deployment(World):
    def __init__(self, template, reached):
        self.story = []
        self.has_lost_webhooks = False
        self._reached = reached
        self._fault, self._commits_left = None, 0
        self._chance = Random(0)
        # A worker logs an exception and carries on, which would hide it from the machine.
        self._errors, self._worker_log = [], patch("payonce.background.log")
        log = self._worker_log.start()
        log.exception.side_effect = lambda *_, **__: self._errors.append(sys.exception())
        super().__init__(template.new_url(), risk_max_attempts=0)

    def close(self):
        self.crash()
        super().close()
        self._worker_log.stop()

    def raise_worker_errors(self):
        if self._errors:
            raise self._errors[0]

    def say(self, line):
        self.story.append(line)

    def count(self, category, name):
        self._reached[category].add(name)

    def check(self, subject):
        check(subject, self._reached["premise"])

    def start(self):
        # Work that is due is taken in the order of its ids, so they must repeat from run to run.
        with patch("payonce.clock.Random", lambda: self._chance):
            super().start()
        self._killed = self.loop.create_future()
        database = self.service.database
        ports = Ports(SimpleNamespace(write=database.write), None, self.loop.now, None)
        self._write, database.write = with_faults(ports).database.write, self._write_or_fail

    def restart(self, *, webhooks):
        self.say(f"the service is killed, and starts with webhooks {'on' if webhooks else 'off'}")
        self.has_lost_webhooks |= not webhooks
        self.crash()
        self.environ["PAYONCE_SANDBOX_WEBHOOKS"] = "on" if webhooks else "off"
        self.start()

    def restore(self, copy, seconds, holds):
        self.say(f"the service is killed, and starts on {copy.name} after {seconds} s")
        self.say(f"before that, a hold is asked for {holds or 'nobody'}")
        with patch("payonce.clock.Random", lambda: self._chance):
            restoring.restore(self, copy, after_seconds=seconds, catches_up=False, holds=holds)

    def resume(self, name):
        self.say(f"{name}: payonce recovery resume")
        restoring.resume(self, name)

    def arm(self, fault, commits=0):
        """It strikes after so many more commits, whoever makes them."""
        self._fault, self._commits_left = fault if fault in COMMIT_FAULTS else None, commits

    async def _write_or_fail(self, writes):
        self._commits_left -= 1
        if self._commits_left >= 0 or not self._fault:
            return await self._write(writes)
        fault, self._fault = self._fault, None
        if fault in ("crash_after_commit", "commit_unacknowledged"):
            await self._write(writes)
        self.say(fault)
        self.count("fault", fault)
        if fault in CRASHES:
            self._killed.set_result(None)
            await self.loop.create_future()
        raise Unavailable(fault)

    def wait_for(self, *tasks):
        """Until all are done. If the process dies first, it starts again and they are canceled."""
        done = self.loop.create_task(asyncio.wait(tasks))
        self.run(asyncio.wait([done, self._killed], return_when=asyncio.FIRST_COMPLETED))
        if self._killed.done():
            self.crash()
            self.start()

    def pass_time(self, seconds):
        """The workers run through its last few seconds."""
        self.say(f"{seconds:g} s pass")
        awake = min(seconds, 3)
        self.loop.seconds += seconds - awake
        self.wait_for(self.loop.create_task(asyncio.sleep(awake)))
