"""`payonce reconcile` on N rows against N payments, beside a bare csv.reader pass over the file.

    python -m tests.benchmarks.reconciliation 100000 1000000

One row in a thousand has a wrong currency, about which the provider is not asked.
With `--itemized` the file is Stripe's balance report.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from hashlib import blake2s
from pathlib import Path

from payonce.db.sqlite import connect

MOST_MEGABYTES, MOST_PASSES, MOST_GROWTH = 200, 30, 1.2
WRONG_EVERY = 1000
# A run never reads a payment's record, but its size spreads the table over more pages.
RECORD = "x" * 900
INSERT = f"""INSERT INTO payments (merchant_id, id, position, revision, state, amount, currency,
    customer_id, provider_charge_id, amount_captured, amount_refunded, amount_owed, amount_disputed,
    amount_charged_back, created_at, record) VALUES
    ('default', ?2, ?4, 2, 'succeeded', ?3, 'USD', 'c', ?1, ?3, 0, 0, 0, 0, ?4, '{RECORD}')"""


def payments(count):
    """Our ids rise with time, and the provider's are random."""
    for number in range(count):
        noise = blake2s(b"%d" % number).hexdigest()
        yield f"ch_{noise[:24]}", f"pay_{number:011x}{noise[24:40]}", 100 + number % 9000, number


def currency_of(number):
    return "USD" if number % WRONG_EVERY else "EUR"


def plain(movements):
    yield "charge_id,payment_id,amount,currency,status\n"
    for charge, payment, amount, number in movements:
        yield f"{charge},{payment},{amount},{currency_of(number)},captured\n"


def itemized(movements):
    """These payments have no postings, so a line that agrees with them has no fee."""
    yield "balance_transaction_id,reporting_category,currency,gross,fee,net,created_utc,"
    yield "payment_intent_id,automatic_payout_id,payment_metadata[payonce_payment_id]\n"
    for charge, payment, amount, number in movements:
        money, at = f"{amount // 100}.{amount % 100:02}", time.gmtime(1_800_000_000 + number)
        yield f"txn_{charge[:2:-1]},charge,{currency_of(number).lower()},{money},0.00,{money},"
        yield f"{time.strftime('%F %T', at)},{charge},po_{number // 86400},{payment}\n"


def prepare(folder, count, layout=plain):
    payonce(folder, "keys", "create")
    with closing(connect(folder / "payonce.db")) as database, database:
        database.execute("PRAGMA cache_size = -30000")
        database.executemany(INSERT, payments(count))
        database.execute("UPDATE positions SET latest = ?", (count,))
    with (folder / "day.csv").open("w") as file:
        file.writelines(layout(payments(count)))


def payonce(folder, *arguments):
    """Its output, and what the process used."""
    environ = {name: value for name, value in os.environ.items() if "PAYONCE" not in name}
    command = [sys.executable, "-m", "payonce", *arguments]
    with subprocess.Popen(command, cwd=folder, env=environ, stdout=subprocess.PIPE) as process:
        return process.stdout.read(), os.wait4(process.pid, 0)[2]


def bare_pass(path):
    began = time.process_time()
    with path.open(newline="") as file:
        for _ in csv.reader(file):
            pass
    return time.process_time() - began


def measure(count, layout):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder, count, layout)
        bare = min(bare_pass(folder / "day.csv") for _ in range(3))
        began = time.perf_counter()
        output, usage = payonce(folder, "reconcile", "day.csv", "--json")
        seconds = time.perf_counter() - began
    summary, wrong = json.loads(output)["summary"], len(range(0, count, WRONG_EVERY))
    assert (summary["matched"], sum(summary.values())) == (count - wrong, count), summary
    busy = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(
        f"{count:>9,} rows: {seconds:.1f} s, {seconds / bare:.0f} passes of {bare:.2f} s; "
        f"processor {busy:.1f} s, {busy / bare:.0f} passes; {megabytes:.0f} MB"
    )
    return seconds, seconds / bare, megabytes


def main(sizes, layout):
    results = [measure(size, layout) for size in sizes]
    seconds, passes, megabytes = results[-1]
    more, longer = sizes[-1] / sizes[0], seconds / results[0][0]
    print(f"{more:.0f} times the rows took {longer:.1f} times as long")
    is_missed = megabytes > MOST_MEGABYTES or passes > MOST_PASSES or longer / more > MOST_GROWTH
    print(f"{'MISSED' if is_missed else 'met'}: {MOST_PASSES} passes, in {MOST_MEGABYTES} MB")


if __name__ == "__main__":
    counts = sorted(int(each) for each in sys.argv[1:] if each != "--itemized")
    main(counts or [100_000, 1_000_000], itemized if "--itemized" in sys.argv else plain)
