"""A PostgreSQL URL as a hosting provider gives it, read into what asyncpg takes.

asyncpg knows only some of libpq's parameters, and would send the others to the server as
settings. No message here quotes the URL, since any part of a mistyped one may be the password.
"""

import re
import ssl
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus, urlencode

from sqlalchemy import URL

from payonce.errors import CannotRun

CONNECT_SECONDS = 5

_FOR_ASYNCPG = {
    "gsslib", "krbsrvname", "passfile", "service", "ssl_max_protocol_version",
    "ssl_min_protocol_version", "sslcert", "sslcrl", "sslkey", "sslmode", "sslnegotiation",
    "sslpassword", "sslrootcert", "target_session_attrs",
}  # fmt: skip
# These tune another client's sockets, pool or cache, or only label the URL.
_IGNORED = {
    "client_encoding", "connection_limit", "fallback_application_name", "gssdelegation",
    "keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval",
    "load_balance_hosts", "pgbouncer", "pool_timeout", "prepared_statement_cache_size",
    "sslcompression", "sslsni", "statement_cache_size", "supa", "tcp_user_timeout",
    "uselibpqcompat",
}  # fmt: skip
# Any parameter that begins so is about security. Unless asyncpg applies it, or its value is one
# that demands nothing, the URL is refused before the password is sent anywhere.
_SECURITY = ("ssl", "gss", "require", "channel_binding", "channelbinding", "oauth", "scram")
_DEMANDS_NOTHING = ("disable", "allow", "prefer", "0", "false")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")

_AFTER_USER = re.compile(r"([^/?]*)(?:/([^?]*))?(?:\?(.*))?", re.DOTALL)
# The last @ ends the password, unless it looks to be in the database's name or a parameter.
_AMBIGUOUS = re.compile(r"@.*[/?]|/.*\?\w+=|^[^:]*[/?]")
_HOST = re.compile(r"(?:\[(?P<ipv6>.+)\]|(?P<name>[^:\[\]]*))(?::(?P<port>\d*))?")
_SETTING_IN_OPTIONS = re.compile(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")


class Host(NamedTuple):
    """A name, an address or a socket's folder. What is None comes from PGHOST or PGPORT."""

    host: str | None
    port: int | None


@dataclass(frozen=True, slots=True, repr=False)
class ConnectionParameters:
    hosts: list[Host]
    # For `asyncpg.connect`.
    arguments: dict[str, Any]
    # The server's settings for each session, such as search_path.
    settings: dict[str, str]


def parse_postgres_url(after_scheme: str, name: str) -> URL:
    """Raises ValueError if it is malformed. Several hosts, or a socket, go in the query."""
    credentials, _, rest = after_scheme.rpartition("@")
    if _AMBIGUOUS.search(credentials):
        raise CannotRun(
            f"In {name}, it is unclear where the password ends. Write each @ as %40, "
            "except the one before the host."
        )
    user, _, password = map(unquote, credentials.partition(":"))
    address, database, parameters = _matched(_AFTER_USER, rest).groups("")
    query: dict[str, str] = {}
    for pair in filter(None, parameters.split("&")):
        key, value = pair.split("=", 1)
        value = unquote(value) if key.endswith("password") else unquote_plus(value)
        # SQLAlchemy lists several hosts by repeating the parameter.
        query[key] = f"{query[key]},{value}" if key in ("host", "port") and key in query else value
    hosts = _hosts(query.pop("host", unquote(address)), query.pop("port", ""))
    if len(hosts) == 1 and hosts[0].port is None:
        hosts = [hosts[0]._replace(port=_hosts(unquote(address), "")[0].port)]
    host, port = hosts[0]
    if len(hosts) > 1 or not host or host.startswith("/"):
        query["host"] = ",".join(each.host or "" for each in hosts)
        query["port"] = ",".join(str(each.port or "") for each in hosts)
        host = port = None
    database = query.pop("dbname", query.pop("database", unquote(database)))
    user, password = query.pop("user", user), query.pop("password", password)
    query = {key: value for key, value in query.items() if value}
    return URL.create(
        "postgresql", user or None, password or None, host, port, database or None, query
    )


def without_secrets(url: URL) -> str:
    where = {key: value for key, value in url.query.items() if key in ("host", "port")}
    return unquote(str(url.set(query=where)))


def connection_parameters(url: URL) -> ConnectionParameters:
    query = {key: str(value) for key, value in url.query.items() if key not in _IGNORED}
    hosts = [Host(url.host, url.port)]
    if not url.host:
        hosts = _hosts(query.pop("host", ""), query.pop("port", ""))
    if "hostaddr" in query:
        raise CannotRun("payonce cannot use the URL's hostaddr. Give the address as its host.")
    _choose_primary(query, len(hosts))
    _apply_security(query)
    timeout = query.pop("connect_timeout", str(CONNECT_SECONDS))
    if not timeout.isdecimal():
        raise CannotRun("The URL's connect_timeout must be a whole number of seconds.")
    at_login = {"application_name": query.pop("application_name", "payonce")}
    settings, other_options = _split_options(query.pop("options", ""))
    if other_options:
        # A provider's proxy reads these to find the server, as in `endpoint=...`.
        at_login["options"] = other_options
    for alias in query.keys() & {"schema", "currentSchema"}:
        query["search_path"] = query.pop(alias)
    for_asyncpg = {key: query.pop(key) for key in query.keys() & _FOR_ASYNCPG}
    arguments = {
        "dsn": f"postgresql://?{urlencode(for_asyncpg)}",
        "user": url.username,
        "password": url.password,
        "database": url.database,
        "timeout": int(timeout) or None,
        "server_settings": at_login,
    }
    return ConnectionParameters(hosts, arguments, query | settings)


def _hosts(addresses: str, ports: str) -> list[Host]:
    """Both are separated by commas. One port serves for every host that has none of its own."""
    each_address, each_port = addresses.split(","), ports.split(",")
    if len(each_port) == 1:
        each_port *= len(each_address)
    hosts = []
    for address, port in zip(each_address, each_port, strict=True):
        is_bare_ipv6 = address.count(":") > 1 and not address.startswith("[")
        # The name of a socket's folder may have colons too.
        if not is_bare_ipv6:
            parts = _matched(_HOST, address)
            address, port = parts["ipv6"] or parts["name"], parts["port"] or port
        if port and not 0 < int(port) < 1 << 16:
            raise ValueError("not a port")
        hosts.append(Host(address or None, int(port) if port else None))
    return hosts


def _choose_primary(query: dict[str, str], host_count: int) -> None:
    wanted = query.get("target_session_attrs", "any")
    if wanted not in ("any", "read-write", "primary"):
        raise CannotRun("payonce writes, so the URL's target_session_attrs must be read-write.")
    if wanted == "any" and host_count > 1:
        query["target_session_attrs"] = "read-write"


def _apply_security(query: dict[str, str]) -> None:
    """Rewrites the query so that asyncpg is at least as strict as it asks, or refuses it."""
    modes = [query.pop(key) for key in ("sslmode", "ssl", "requiressl") if key in query]
    modes = [{"true": "require", "1": "require"}.get(mode, mode) for mode in modes]
    modes = [mode for mode in modes if mode not in ("false", "0")]
    if not set(modes) <= set(_SSL_MODES):
        raise CannotRun(f"The URL's sslmode must be one of {', '.join(_SSL_MODES)}.")
    if query.get("sslrootcert") == "system":
        # Anybody can get a certificate from a public CA, so its name must be checked.
        modes.append("verify-full")
        if not (bundle := ssl.get_default_verify_paths().cafile):
            raise CannotRun(
                "The URL has sslrootcert=system, and this machine has no file of CA certificates. "
                "Install ca-certificates, or name such a file in SSL_CERT_FILE."
            )
        query["sslrootcert"] = bundle
    if modes:
        query["sslmode"] = max(modes, key=_SSL_MODES.index)
    for key in sorted(query.keys() - _FOR_ASYNCPG):
        if key.lower().startswith(_SECURITY) and query.pop(key) not in _DEMANDS_NOTHING:
            raise CannotRun(
                f"The URL demands {key}, which payonce's PostgreSQL driver cannot enforce. Remove "
                "it, and verify the server by its certificate: use sslmode=verify-full with "
                "sslrootcert=system, or with sslrootcert naming your CA's file."
            )


def _split_options(options: str) -> tuple[dict[str, str], str]:
    """The settings that are written as `-c name=value` or `--name=value`, and what is left."""
    settings = {
        name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value)
        for name, value in _SETTING_IN_OPTIONS.findall(options)
    }
    return settings, _SETTING_IN_OPTIONS.sub("", options).strip()


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise ValueError("not a PostgreSQL URL")
