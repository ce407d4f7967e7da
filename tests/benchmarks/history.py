"""Years of a shop's history: one real day, copied by SQL to each of the days that follow it.

A copy has its own ids, positions and times in its columns. The times inside its JSON stay the real
day's, so it would not pass an audit.
"""

import re
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from unittest.mock import patch

from payonce.db import schema
from payonce.db.blocks import summarize_block
from payonce.db.sqlite import connect
from payonce.events.deliveries import Result
from payonce.kernel import summaries
from payonce.payments.daily_sums import add_block
from payonce.wiring import open_service
from payonce_model.core.time import DAY
from tests.support import books, shopping, subscribing
from tests.support import closing as finance
from tests.support.console import bounced_refund
from tests.support.postgres import run_sql
from tests.support.shopping import made

SETTINGS = {"endpoint_allowed_hosts": "127.0.0.1", "risk_max_attempts": 0}
REAL_DAY = finance.SECOND
COPIED = (
    *("payments", "refunds", "disputes", "journal", "postings", "records", "cases", "deliveries"),
    *("idempotency_keys", "webhook_events", "search_terms", "settlement_lines", "payouts"),
    *("bank_entries", "reconciliation_runs"),
)
# Each copy puts its number in place of this.
MARK = "@@@@@"
# The start of an id or a digest, and of the number in a key, a reference or a customer.
_ID = re.compile(r"(?:(?<=[a-z]_)|^)[0-9a-f]{5}(?=[0-9a-f]{7})|(?<=key-|cus_)(?=[0-9])")


class History:
    def __init__(self, world, payments_a_day):
        """It leaves the world serving requests, but doing no work of its own."""
        self.world, self.days = world, 1
        self._is_sqlite = world.environ["PAYONCE_DATABASE_URL"].startswith("sqlite")
        world.service.dispatcher.sender.send = _accept
        product = _first_day(world)
        finance.go_to(world, f"{REAL_DAY}T08:00Z")
        before = {table: set(self._rows(table)) for table in COPIED}
        _trade(world, product, payments_a_day)
        self._stride = world.run(world.service.database.horizon("default"))
        for table in COPIED:
            keys = [list(_columns(table)).index(c.name) for c in _table(table).primary_key]
            old = {tuple(row[n] for n in keys) for row in before[table]}
            new = [row for row in self._rows(table) if tuple(row[n] for n in keys) not in old]
            values = ", ".join(f"({', '.join(map(_marked, row))})" for row in new)
            self._run(
                f"CREATE TABLE real_{table} AS SELECT {_names(table)} FROM {table} WHERE false",
                *([f"INSERT INTO real_{table} VALUES {values}"] if new else []),
            )
        payout = self._rows("payouts")[-1]
        times = set(re.findall(r":(\d{13})\b", str(payout)))
        amount = payout[list(_columns("payouts")).index("amount")]
        self._of_payout = [(amount, "n"), *((each, "later") for each in times)]
        world.stop()
        with patch("tests.support.world.open_service", _without_workers):
            world.start()

    def day(self, number):
        """The real one is 0."""
        return str(date.fromisoformat(REAL_DAY) + timedelta(number))

    def grow_to(self, days):
        """Then does what the workers would have done meanwhile."""
        world, database = self.world, self.world.service.database
        new = (
            f"({n}, {n * self._stride}, {n * DAY}, 'z{n:04}', '{self.day(n)}')"
            for n in range(self.days, days)
        )
        self._run(
            "CREATE TABLE copies (n bigint, ahead bigint, later bigint, mark text, day text)",
            f"INSERT INTO copies VALUES {', '.join(new)}",
            *map(self._copying, COPIED),
            "DROP TABLE copies",
            f"UPDATE endpoints SET feed_position = {days * self._stride}",
        )
        world.run(database.skip_to(days * self._stride))
        world.loop.seconds += (days - self.days) * DAY / 1000
        self.days = days
        self._analyze()
        summarizing = (partial(summarize_block, summarized=each) for each in summaries.SUMMARIZED)
        for add in (add_block, *summarizing):
            while world.run(add(database, merchant_id="default")):
                pass
        self._analyze("daily_sums", "running_sums", "block_summaries")

    def _analyze(self, *tables):
        if not self._is_sqlite:
            self._run(f"VACUUM ANALYZE {', '.join(tables)}")

    def _copying(self, table):
        def copied(name, column):
            if name == "position":
                return "position + ahead"
            if name in ("accounting_date", "booked_on"):
                return "day"
            if name.endswith("_at"):
                return f"{name} + later"
            if name == "amount" and table in ("payouts", "bank_entries"):
                return "amount + n"
            if column.type.python_type is not str:
                return name
            text = f"replace({name}, '{MARK}', mark)"
            # A payout is matched with the bank by the amount and the days in its JSON.
            for number, more in self._of_payout if table == "payouts" and name == "record" else ():
                text = f"replace({text}, ':{number}', ':' || ({number} + {more}))"
            return text

        cells = ", ".join(copied(*each) for each in _columns(table).items())
        # OFFSET makes PostgreSQL copy a day at a time, as CROSS JOIN does SQLite.
        days = f"CROSS JOIN real_{table}"
        if not self._is_sqlite:
            days = f", LATERAL (SELECT * FROM real_{table} WHERE ahead > 0 OFFSET 0) one_day"
        return f"INSERT INTO {table} ({_names(table)}) SELECT {cells} FROM copies {days}"

    def _rows(self, table):
        query = _table(table).select().order_by(_table(table).c.get("position"))
        return [tuple(row) for row in self.world.run(self.world.service.database.query(query))]

    def _run(self, *statements):
        if not self._is_sqlite:
            run_sql(self.world.environ["PAYONCE_DATABASE_URL"], *statements)
            return
        with closing(connect(self.world.service.database.path)) as connection:
            connection.pragma("synchronous", "OFF")
            connection.pragma("cache_size", -500_000)
            for statement in statements:
                connection.execute(statement)


def _table(name):
    return schema.metadata.tables[name]


def _columns(table):
    return dict(_table(table).c.items())


def _names(table):
    return ", ".join(_columns(table))


def _marked(cell):
    if isinstance(cell, str):
        return "'" + _ID.sub(MARK, cell).replace("'", "''") + "'"
    return "NULL" if cell is None else str(cell)


async def _accept(*delivery):
    return Result(200, None)


def _without_workers(settings, background, clock):
    return open_service(settings, background=False, clock=clock)


def _first_day(world):
    """What happens once, and so is the rarest and the oldest thing that a list can be asked for."""
    hook = {"url": "http://127.0.0.1/hook", "event_types": ["refund.succeeded"]}
    made(world.post("/endpoints", hook))
    world.pay(currency="EUR", reference="the-first", description="An heirloom")
    made(world.post(f"/payments/{world.pay(capture='manual')['id']}/cancel"), 200)
    bounced_refund(world)
    shopping.promotion(world, percent_off=10)
    shopping.wallet(world, 5000, customer_id="ada")
    product = shopping.product(world)
    shopping.cancel(world, shopping.check_out(world, shopping.order(world, product)))
    order = shopping.check_out(world, shopping.order(world, product))
    made(shopping.returning(world, order, product))
    budget = made(world.post("/budgets", {"limit": 10_000, "currency": "USD"}))
    reservations = f"/budgets/{budget['id']}/reservations"
    reservation = made(world.post(reservations, {"sku": "demo-call", "quantity": 2}))
    made(world.post(f"/reservations/{reservation['id']}/settle", {"quantity": 1}), 200)
    made(world.post("/payment-links", world.payment_body()))
    world.pay(save_method=True, payment_method="pm_sandbox_normal")
    _close_the_day(world)
    return product


def _trade(world, product, count):
    """Of 100 payments, 10 are for orders and 10 for subscriptions, 5 are refunded and 2 declined,
    1 is disputed, and 1 has a refund that comes back, which makes a case.
    """
    for number in range(count):
        place = number % 100
        if place % 10 == 1:
            shopping.check_out(world, shopping.order(world, product))
        elif place % 10 == 2:
            subscribing.subscribe(world, customer_id=f"cus_{number}")
        elif place % 50 == 5:
            world.pay(payment_method=subscribing.DECLINES)
        elif place == 0:
            bounced = bounced_refund(world)
            world.post(f"/refunds/{bounced.refund['id']}/reissue").raise_for_status()
        else:
            payment = world.pay(100 * (5 + place), reference=f"key-{number}")
            if place % 20 == 3:
                made(books.refund(world, payment, 300))
            elif place == 4:
                books.decide(world, books.on_charge(world, payment, "dispute"), "lost")
    _close_the_day(world)


def _close_the_day(world):
    world.advance(2)
    finance.pay_out(world)
    world.advance(1)
    finance.pull(world)
    finance.reconcile_statement(world)
