"""PostgreSQL URLs as hosting providers give them, and PgBouncer. Every server here is our own."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import asyncpg
import pytest
import trustme
from sqlalchemy import make_url, text

from payonce.db.migrate import migrate
from payonce.db.opening import open_database, parse_url
from payonce.db.port import Statement
from tests.support.command_line import refusal, succeeds
from tests.support.postgres import Cluster, pgbouncer, run_sql
from tests.support.processes import assert_charged_once, serving

PASSWORD = "hunter2"
ODD_PASSWORDS = ["hun@ter2", "hun/te?r#2", "hun:ter 2+&=", "hun%zz[ter]2", "hünter'2\\"]
CREATE_KEY = ("keys", "create")
AUTHORITY = trustme.CA()
IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def server():
    """It has TLS, for the name 127.0.0.1 only, and asks all users but one for a password."""
    certificate = AUTHORITY.issue_cert("127.0.0.1")
    files = {
        "server.crt": certificate.cert_chain_pems[0].bytes().decode(),
        "server.key": certificate.private_key_pem.bytes().decode(),
        "pg_hba.conf": "host all payonce all trust\n"
        "host all all all scram-sha-256\nlocal all all scram-sha-256\n",
    }
    with closing(Cluster(options="-c ssl=on -h 127.0.0.1,::1", files=files)) as cluster:
        run_sql(cluster.url, f"CREATE USER shop SUPERUSER PASSWORD '{PASSWORD}'")
        yield cluster


@pytest.fixture(scope="module")
def read_only():
    """It has no TLS."""
    with closing(Cluster(options="-c default_transaction_read_only=on")) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    AUTHORITY.cert_pem.write_to_path(tmp_path / "system.pem")


@pytest.fixture(scope="module")
def migrated(server):
    return server.new_database(migrated=True)


@pytest.fixture
def fill(server, migrated):
    return filling(server, migrated)


def filling(server, url):
    """Completes a URL. One that begins with ? is the ordinary URL with those parameters."""
    database = make_url(url).database

    def filled(template, **more):
        if template.startswith("?"):
            template = "postgresql://{login}@{address}/{database}" + template
        return template.format(
            login=f"shop:{PASSWORD}",
            address=f"127.0.0.1:{server.port}",
            port=server.port,
            folder=quote(server.socket_folder, safe=""),
            database=database,
            **more,
        )

    return filled


def ask(url, sql):
    """The first value, as payonce's own connections see it."""

    async def run():
        database = await open_database(parse_url(url), migrate)
        try:
            return (await database.get(Statement(text(sql)), {}))[0]
        finally:
            await database.close()

    return asyncio.run(run())


def assert_works(server, template):
    url = filling(server, server.new_database())(template)
    succeeds(url, *CREATE_KEY)
    assert "No findings" in succeeds(url, "audit")


@pytest.mark.parametrize(
    "template",
    [
        "postgres://{login}@{address}/{database}",
        "postgresql+asyncpg://{login}@{address}/{database}?ssl=require",
        "postgresql+psycopg://{login}@{address}/{database}",
        "postgresql://{login}@{folder}:{port}/{database}",
        "postgresql://{login}@/{database}?host={folder}&port={port}",
        "postgresql://{login}@:{port}/{database}?host={folder}",
        "postgresql://?host=127.0.0.1&port={port}&user=shop&password=hunter2&dbname={database}",
        "?sslmode=require&channel_binding=prefer&gssencmode=disable&connect_timeout=10",
        "?target_session_attrs=read-write&keepalives=1&keepalives_idle=30&client_encoding=LATIN1",
        "?pgbouncer=true&connection_limit=1&schema=public&supa=base-pooler.x",
    ],
)
def test_a_url_as_a_host_gives_it_works(server, template):
    assert_works(server, template)


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://{login}@[::1]:{port}/{database}",
        "postgresql://{login}@[::1]:{port},[::1]:{port}/{database}",
        "postgresql://{login}@/{database}?host=::1&port={port}",
    ],
)
def test_an_ipv6_address_works(server, template):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    assert_works(server, template)


@pytest.mark.parametrize("password", ODD_PASSWORDS)
def test_a_password_may_have_any_character_encoded_or_not(server, fill, password):
    user = f"odd{ODD_PASSWORDS.index(password)}"
    run_sql(server.url, f"CREATE USER {user} SUPERUSER PASSWORD $${password}$$")
    template = "postgresql://{user}:{password}@{address}/{database}"

    for written in (password, quote(password, safe="")):
        assert ask(fill(template, user=user, password=written), "SELECT current_user") == user


@pytest.mark.parametrize(
    "query",
    [
        "?sslrootcert=system",
        "?sslmode=verify-full&sslrootcert=system",
        "?sslmode=verify-ca&sslrootcert=system.pem",
        "?ssl=true",
        "?requiressl=1&sslmode=disable",
    ],
)
def test_a_url_that_asks_for_tls_gets_it(fill, query):
    assert ask(fill(query), IS_ENCRYPTED) is True


@pytest.mark.parametrize("query", ["sslrootcert=system", "ssl=true", "requiressl=1", "ssl=require"])
def test_a_url_that_asks_for_tls_never_goes_without(read_only, query):
    assert "rejected SSL" in refusal(f"{read_only.url}?{query}", *CREATE_KEY)


@pytest.mark.parametrize("mode", ["", "&sslmode=require", "&sslmode=verify-full"])
def test_the_systems_authorities_must_vouch_for_the_very_host(fill, tmp_path, mode):
    other_name = "postgresql://{login}@localhost:{port}/{database}?sslrootcert=system"
    assert "mismatch" in refusal(fill(other_name + mode), *CREATE_KEY)

    trustme.CA().cert_pem.write_to_path(tmp_path / "system.pem")
    assert "set sslrootcert" in refusal(fill(f"?sslrootcert=system{mode}"), *CREATE_KEY)


@pytest.mark.parametrize(
    ("template", "fix"),
    [
        ("?sslmode=require&channel_binding=require", "use sslmode=verify-full"),
        ("?require_auth=scram-sha-256", "demands require_auth"),
        ("?gssencmode=require", "demands gssencmode"),
        ("?sslcrldir=revoked", "demands sslcrldir"),
        ("?sslaccept=strict", "demands sslaccept"),
        ("?sslmode=verify-full", "use sslrootcert=system"),
        ("?sslmode=verify-full&sslrootcert=absent.pem", "the files that they name"),
        ("?sslmode=no-verify&sslpassword=hunter2", "sslmode must be one of"),
        ("?target_session_attrs=standby", "must be read-write"),
        ("?connect_timeout=soon", "whole number of seconds"),
        ("?hostaddr=127.0.0.1", "as its host"),
        ("?colour=blue", '"colour". Correct that parameter in the URL, or remove it'),
        ("postgresql://shop:hunter2x@{address}/{database}", "Check the password"),
        ("postgresql://shop@{address}/absent?password=hunter2", "the database exists"),
        ("postgresql://shop:a@{address}/hunter2@{address}/{database}", "Write each @ as %40"),
        ("postgresql://{address}/{database}?password=hunter2@{address}", "Write each @ as %40"),
        ("postgresql://shop:hunter2/{database}", "must look like"),
        ("postgresql://{login}@127.0.0.1:99999/{database}", "must look like"),
    ],
)
def test_a_url_that_cannot_work_is_told_the_fix_and_not_its_password(fill, template, fix):
    message = refusal(fill(template), *CREATE_KEY)

    assert fix in message
    assert PASSWORD not in message


def test_options_are_applied_but_cannot_turn_off_durability(fill):
    options = quote(
        r"-c statement_timeout=7s --search-path=public,\ other -csynchronous_commit=off"
    )
    url = fill(f"?options={options}&application_name=till&work_mem=5MB")
    names = ("statement_timeout", "search_path", "synchronous_commit", "application_name")

    values = [ask(url, f"SHOW {name}") for name in (*names, "work_mem")]

    assert values == ["7s", "public, other", "on", "till", "5MB"]


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://payonce@{hosts},{address}/{database}?connect_timeout=1",
        "postgresql://payonce@/{database}?{repeated}&host={address}&connect_timeout=1",
    ],
)
def test_of_several_hosts_the_one_that_takes_writes_is_used(server, read_only, fill, template):
    with socket.socket() as down, socket.socket() as silent:
        database = fill("{database}")
        remake = f"DROP DATABASE IF EXISTS {database} WITH (FORCE)", f"CREATE DATABASE {database}"
        run_sql(read_only.url, "SET default_transaction_read_only = off", *remake)
        for each in (down, silent):
            each.bind(("127.0.0.1", 0))
        silent.listen()
        ports = (down.getsockname()[1], silent.getsockname()[1], read_only.port)
        hosts = [f"127.0.0.1:{port}" for port in ports]
        repeated = "&".join(f"host={host}" for host in hosts)

        url = fill(template, hosts=",".join(hosts), repeated=repeated)
        assert ask(url, "SELECT inet_server_port()") == server.port


def test_pgbouncer_in_session_mode_serves_payments_with_our_settings(postgres, tmp_path):
    direct = postgres.new_database()
    name = make_url(direct).database
    run_sql(direct, f"ALTER DATABASE {name} SET synchronous_commit = off", "CREATE SCHEMA pay")

    with pgbouncer(direct, pool_mode="session", default_pool_size=25) as pooled:
        url = f"{pooled}?pgbouncer=true&options=-csearch_path%3Dpay"
        with serving(tmp_path, database_url=url) as shop, ThreadPoolExecutor(8) as clients:
            list(clients.map(shop.payment, [1000] * 24))
            assert len(assert_charged_once(shop)) == 24
        assert "No findings" in succeeds(url, "audit")
        assert ask(url, "SHOW synchronous_commit") == "on"

    assert run_sql(direct, "SELECT count(*) FROM pay.payments")[0][0] == 24


@pytest.mark.parametrize(
    ("mode", "round_robin", "idle"),
    [
        ("transaction", 0, 0),
        ("transaction", 0, 3),
        ("transaction", 1, 2),
        ("transaction", 1, 3),
        ("statement", 0, 0),
    ],
)
def test_pgbouncer_that_shares_sessions_is_refused_and_keeps_none_of_our_settings(
    postgres, mode, round_robin, idle
):
    direct = postgres.new_database()

    async def open_server_connections(url):
        clients = [await asyncpg.connect(url) for _ in range(idle)]
        for statement in ("BEGIN", "COMMIT"):
            for client in clients:
                await client.execute(statement)
        for client in clients:
            await client.close()

    with pgbouncer(direct, pool_mode=mode, server_round_robin=round_robin) as url:
        asyncio.run(open_server_connections(url))
        assert "pool_mode = session" in refusal(url, *CREATE_KEY)
        assert (
            run_sql(
                url, "SELECT name FROM pg_settings WHERE name ~ 'timeout' AND source = 'session'"
            )
            == []
        )

    assert run_sql(direct, "SELECT FROM pg_tables WHERE schemaname = 'public'") == []
