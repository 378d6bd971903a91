"""Keys are 256 random bits, so a plain SHA-256 is as safe to store as a slow hash."""

import secrets
from hashlib import sha256

import sqlalchemy as sa

from app.errors import Problem
from app.platform.db import new_id, utc_now
from app.platform.keys.tables import ApiKey, Role
from app.platform.paging import Paging, read_page
from app.platform.runtime import Cache, Runtime

_BEARER = b"bearer "


class KeyRing(Cache):
    _roles: dict[bytes, Role]
    _names: dict[bytes, str]

    def reload(self) -> None:
        valid = sa.select(ApiKey.digest, ApiKey.role, ApiKey.name).filter_by(revoked_at=None)
        with self.runtime.database.read() as session:
            keys = session.execute(valid).all()
        roles = {key.digest: key.role for key in keys}
        names = {key.digest: key.name or "unnamed" for key in keys}
        if configured := self.runtime.settings.api_key:
            digest = digest_of(configured.get_secret_value().encode())
            roles[digest], names[digest] = "admin", "LEADLIFT_API_KEY"
        # A request that was let in just before its key was revoked is still recorded by name.
        self._names, self._roles = getattr(self, "_names", {}) | names, roles

    def name(self, digest: bytes) -> str | None:
        return self._names.get(digest)

    def role(self, digest: bytes) -> Role | None:
        return self._roles.get(digest)

    def require_role(self, digest: bytes) -> Role:
        if role := self._roles.get(digest):
            return role
        remedy = "`leadlift keys create` makes a new one."
        raise Problem("invalid_key", "The API key is wrong or revoked.", remedy=remedy, status=401)

    def admit(self, authorization: bytes | None) -> Role:
        if authorization is None or authorization[:7].lower() != _BEARER:
            detail = (
                "Send an API key, as the header `Authorization: Bearer <key>`. On the /docs page, "
                "press Authorize and paste the key."
            )
            raise Problem("missing_key", detail, status=401)
        return self.require_role(digest_of(authorization[7:]))


def digest_of(key: bytes) -> bytes:
    """People paste a key together with the word that precedes it in the header."""
    key = key.strip()
    return sha256(key[7:].lstrip() if key[:7].lower() == _BEARER else key).digest()


def create_key(runtime: Runtime, *, name: str, role: Role) -> tuple[ApiKey, str]:
    """The stored key and its secret, which cannot be read again."""
    secret = f"ll_{secrets.token_urlsafe(32)}"
    digest = digest_of(secret.encode())
    key = ApiKey(id=new_id("key"), name=name, role=role, digest=digest, hint=secret[:7])
    with runtime.database.write() as session:
        session.add(key)
    runtime.cache(KeyRing).refresh()
    return key, secret


def create_first_key(runtime: Runtime) -> str | None:
    """A new admin key's secret, if there is no other way in."""
    if runtime.settings.api_key:
        return None
    with runtime.database.exclusive("first-key"):
        if list_keys(runtime, paging=Paging(limit=1))[0]:
            return None
        return create_key(runtime, name="first key", role="admin")[1]


def list_keys(runtime: Runtime, *, paging: Paging) -> tuple[list[ApiKey], str | None]:
    with runtime.database.read() as session:
        return read_page(session, sa.select(ApiKey), paging, order=(ApiKey.created_at, ApiKey.id))


def revoke_key(runtime: Runtime, *, key_id: str) -> None:
    with runtime.database.write() as session:
        key = session.get(ApiKey, key_id)
        if key is None:
            raise Problem("key_not_found", f"There is no key with the id {key_id!r}.", status=404)
        key.revoked_at = key.revoked_at or utc_now()
    runtime.cache(KeyRing).refresh()
