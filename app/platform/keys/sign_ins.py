"""Sessions for browsers. A random token stands for a key, and works only while the key does."""

import hmac
import secrets
from datetime import timedelta
from hashlib import sha256

import sqlalchemy as sa

from app.errors import Problem
from app.platform.actor import identify
from app.platform.db import utc_now
from app.platform.keys.service import KeyRing, digest_of
from app.platform.keys.tables import Role, SignIn
from app.platform.runtime import Runtime

# People paste a key once a week, and a browser left in a drawer forgets it.
LIFETIME = timedelta(days=7)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def sign_in(runtime: Runtime, *, key: str) -> str:
    """The token of a new session."""
    digest, token = digest_of(key.encode()), new_token()
    if runtime.cache(KeyRing).require_role(digest) == "score":
        detail = "This key may only score leads. Sign in with an admin or a viewer key."
        raise Problem("admin_key_required", detail, status=403)
    row = SignIn(
        token_digest=_stored(token),
        sealed_key=_sealed(token, digest),
        expires_at=utc_now() + LIFETIME,
    )
    with runtime.database.write() as session:
        session.execute(sa.delete(SignIn).where(SignIn.expires_at < utc_now()))
        session.add(row)
    return token


def role_of(runtime: Runtime, token: str) -> Role | None:
    """None once the session has ended or its key is revoked. The request acts as that key."""
    with runtime.database.read() as session:
        row = session.get(SignIn, _stored(token))
    if row is None or row.expires_at < utc_now():
        return None
    keys, digest = runtime.cache(KeyRing), _sealed(token, row.sealed_key)
    identify(keys.name(digest))
    return keys.role(digest)


def sign_out(runtime: Runtime, token: str) -> None:
    with runtime.database.write() as session:
        session.execute(sa.delete(SignIn).filter_by(token_digest=_stored(token)))


def _stored(token: str) -> bytes:
    return sha256(token.encode()).digest()


def _sealed(token: str, digest: bytes) -> bytes:
    """Seals a key's digest under the token, or unseals it.

    A person chooses `LEADLIFT_API_KEY`, so its bare digest in a backup could be guessed.
    """
    pad = hmac.digest(token.encode(), b"key", "sha256")
    return bytes(one ^ other for one, other in zip(digest, pad, strict=True))
