"""Links that open one report for a while, in place of an API key."""

import base64
import hmac
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, ClassVar, Literal, TypeAlias, TypeVar, cast

from fastapi import Depends, Request
from pydantic import Field

from app.errors import Problem
from app.platform.db import utc_now
from app.platform.jobs.schemas import Guided, JobState
from app.platform.runtime import Runtime, RuntimeDep

LIFETIME = timedelta(days=7)

Subject: TypeAlias = Literal["model", "campaign", "valuation"]


class Headline(Guided):
    verdict: str | None = None
    """What the figures come to, in words, once ready."""
    report_url: str | None = None
    """A page with the verdict and charts, once ready. Whoever has this link can open it."""
    report_expires_at: datetime | None = None
    """When that link stops working. Ask again for a fresh one."""


# The fields of the last base come first in an answer.
class Reported(JobState, Headline):
    """An answer whose subject has a report once it is ready."""

    subject: ClassVar[Subject]

    id: str = Field(exclude=True)


R = TypeVar("R", bound=Reported)


@dataclass(frozen=True)
class Links:
    runtime: Runtime
    base_url: str

    def add(self, answer: R) -> R:
        """Fill in a ready answer's link. The first call may block on storage for the secret."""
        if answer.status == "ready":
            # Up to a midnight, so that asking twice gives the same answer.
            day = (utc_now() + LIFETIME).date() + timedelta(days=1)
            expires = answer.report_expires_at = datetime.combine(day, time(), UTC)
            token = make_token(self.runtime, answer.subject, answer.id, expires)
            answer.report_url = f"{self.base_url}/reports/{token}"
        return answer


def make_token(runtime: Runtime, subject: Subject, subject_id: str, expires: datetime) -> str:
    claim = f"{subject}.{subject_id}.{expires.timestamp():.0f}"
    return f"{claim}.{_signature(runtime, claim)}"


def read_token(runtime: Runtime, token: str) -> tuple[Subject, str]:
    claim, _, signature = token.rpartition(".")
    if not hmac.compare_digest(signature.encode(), _signature(runtime, claim).encode()):
        detail = "This link is not valid. Check that all of it was copied, or ask for a new one."
        raise Problem("invalid_link", detail, status=403)
    subject, subject_id, expires = claim.split(".")
    if utc_now().timestamp() >= int(expires):
        detail = "This link has expired. Ask whoever sent it for a new one."
        raise Problem("link_expired", detail, status=410)
    return cast(Subject, subject), subject_id


def _signature(runtime: Runtime, claim: str) -> str:
    digest = hmac.digest(runtime.secret("report links"), claim.encode(), "sha256")
    # Letters and digits only: chat programs leave a final "-" or "_" out of a link.
    return base64.b32encode(digest[:20]).decode().lower()


async def _links(runtime: RuntimeDep, request: Request) -> Links:
    return Links(runtime, (runtime.settings.public_url or str(request.base_url)).rstrip("/"))


LinksDep = Annotated[Links, Depends(_links)]
