"""What the middleware must know about addresses before the router has seen them."""

import re
from dataclasses import dataclass

from app.errors import Problem
from app.platform.keys.tables import Role

_PUBLIC = re.compile(r"/(docs|openapi\.json|health/(live|ready)|docs-assets/.*)")
_FOR_ADMINS = re.compile(r"/v1/(keys|audit|erasures)(/.*)?")


@dataclass(frozen=True)
class Paths:
    """Each pattern must match a whole path."""

    signed: re.Pattern[str]  # Their routes check a signature, in place of a key.
    pages: re.Pattern[str]  # For browsers. Their routes check a session, in place of a key.
    calculations: re.Pattern[str]  # A POST to these stores nothing, so a viewer may send it.
    score_role: re.Pattern[str]  # A key with the role `score` may POST to these.
    uploads: re.Pattern[str]  # These take a file, under the limit for uploads.
    shortcut: str  # The one route of `score_role` whose POST is answered ahead of the router.

    def needs_key(self, path: str) -> bool:
        return not any(each.fullmatch(path) for each in (_PUBLIC, self.signed, self.pages))

    def require_allowed(self, role: Role, method: str, path: str) -> None:
        """For any call but a score, which every role may ask for."""
        if role == "score":
            detail = "This key may only score leads. Use an admin key."
            raise Problem("admin_key_required", detail, status=403)
        reads = method in ("GET", "HEAD") or (
            method == "POST" and self.calculations.fullmatch(path)
        )
        if role == "viewer" and (not reads or _FOR_ADMINS.fullmatch(path)):
            raise viewers_change_nothing()


def viewers_change_nothing() -> Problem:
    detail = "A viewer's key reads and downloads, and changes nothing. This needs an admin key."
    return Problem("admin_key_required", detail, status=403)
