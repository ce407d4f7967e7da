"""Who may call a route: `guards=[finance]` admits finance keys and admin keys."""

from dataclasses import dataclass
from typing import Any

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from payonce.errors import Problem
from payonce.kernel.api_keys import Role, find_key
from payonce.kernel.idempotency import Caller
from payonce.web.admission import Traffic


@dataclass(frozen=True, slots=True)
class RoleGuard:
    """Checks the API key, its role and the rate limit. Sets the request's `user` and `auth`."""

    role: Role

    async def __call__(self, request: ASGIConnection[Any, Any, Any, Any], _: object) -> None:
        service = request.app.state["service"]
        scheme, _, secret = "".join(request.headers.getall("authorization", [])).partition(" ")
        with service.admission.place(Traffic.ANONYMOUS):
            key = None
            if scheme.lower() == "bearer":
                key = await find_key(service.database, secret.strip())
            if key is None or key.revoked_at is not None:
                detail = "Send a valid key as `Authorization: Bearer KEY`."
                raise Problem(401, "unauthorized", detail)
            merchant = await service.merchants.get(key.merchant_id)
            if key.mode is not merchant.mode:
                detail = f"This is a {key.mode} key, and its merchant is in {merchant.mode} mode."
                raise Problem(401, "unauthorized", detail)
            # Before the role is checked, so that the log says whose request was refused.
            request.scope["user"], request.scope["auth"] = Caller(merchant, key.id), key.role
            if not key.role.covers(self.role):
                detail = f"This needs the {self.role} role; the key has {key.role}."
                raise Problem(403, "forbidden", detail)
            if merchant.rate_limit:
                await service.admission.spend(service.kernel, merchant)


support, finance, admin = RoleGuard(Role.SUPPORT), RoleGuard(Role.FINANCE), RoleGuard(Role.ADMIN)


def role_of(handler: BaseRouteHandler) -> Role | None:
    return next((each.role for each in handler.guards or () if isinstance(each, RoleGuard)), None)
