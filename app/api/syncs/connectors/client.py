"""The only way out to a CRM: checked addresses, no redirects, and patience with passing faults."""

import re
import time
from collections.abc import Callable, Collection
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from app.errors import Problem
from app.platform.outbound import listed_origin, origin_of

ATTEMPTS = 6  # Their waits add up to 15 s, which outlasts a restart behind a load balancer.
FIRST_WAIT = 0.5  # Seconds, doubled after each attempt.
LONGEST_WAIT = 120.0  # Asked to wait longer, a job fails and frees its worker.
TIMEOUT = httpx.Timeout(120, connect=10)  # Salesforce gives a query two minutes.
LONGEST_QUERY = 7000  # Proxies refuse a URL from 8 KB, and Salesforce 16 KB with the headers.
LONGEST_MESSAGE = 500  # One is stored for each lead that is refused.
# Locked, throttled, and HubSpot's account in migration. Any 5xx may pass too.
PASSING_REFUSALS = frozenset({423, 429, 477})


def allowed_origin(address: str, *, domain: str, origins: Collection[str]) -> str:
    """The origin of `address`, if it is the vendor's or, given `origins`, one of exactly those."""
    origin = origin_of(address)
    if origins:
        if origin and listed_origin(address, origins):
            return origin
        rule = "This service is set to reach only the addresses in LEADLIFT_CRM_ORIGINS."
    else:
        if origin and re.fullmatch(rf"https://([a-z0-9-]+\.)+{re.escape(domain)}", origin):
            return origin
        rule = (
            f"It must start with https:// and its host must end in .{domain}. "
            "The operator can allow another with LEADLIFT_CRM_ORIGINS."
        )
    raise Problem("crm_address_not_allowed", f"{origin or 'That address'} is not allowed. {rule}")


class Client:
    """Calls to one origin. `pause` does all waiting, so that a job can be cancelled meanwhile."""

    def __init__(
        self,
        address: str,
        *,
        domain: str,
        origins: Collection[str] = (),
        secrets: Collection[str] = (),
        pause: Callable[[float], None] = time.sleep,
        attempts: int = ATTEMPTS,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._domain = domain
        self._origins = origins
        self._attempts = attempts
        self.secrets = set(secrets)
        self.pause = pause
        self.move_to(address)
        self._http = httpx.Client(timeout=TIMEOUT, follow_redirects=False, transport=transport)

    def close(self) -> None:
        self._http.close()

    def move_to(self, address: str) -> None:
        self.origin = allowed_origin(address, domain=self._domain, origins=self._origins)

    def without_secrets(self, text: str) -> str:
        """A CRM's own words, fit to store and show."""
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text.replace("\x00", "")[:LONGEST_MESSAGE]

    def send(
        self,
        method: str,
        path: str,
        *,
        before: Callable[[], None] = lambda: None,
        judge: Callable[[httpx.Response], float | None] = lambda response: None,
        **request: Any,
    ) -> httpx.Response:
        """Send until the answer is not a passing fault. Every call made here is safe to repeat.

        `before` runs ahead of each attempt. `judge` sees each answer: it may raise, or give the
        seconds to wait before trying again.
        """
        url = str(httpx.URL(self.origin).join(path))
        if origin_of(url) != self.origin:
            raise Problem(
                "crm_address_not_allowed",
                f"{self.origin} gave a link to another address, which was not followed.",
            )
        for attempt in range(self._attempts):
            before()
            wait = FIRST_WAIT * 2**attempt
            try:
                response = self._http.request(method, url, **request)
            except httpx.RequestError as error:
                fault = type(error).__name__
            else:
                if 300 <= response.status_code < 400:
                    raise Problem(
                        "crm_address_not_allowed",
                        f"{self.origin} answered with a redirect, which was not followed. "
                        "Check the connection's url.",
                    )
                asked = judge(response)
                may_pass = response.is_server_error or response.status_code in PASSING_REFUSALS
                if asked is None and not may_pass:
                    return response
                fault = f"HTTP {response.status_code}"
                wait = max(wait, asked or 0, _retry_after(response))
            if attempt + 1 == self._attempts or wait > LONGEST_WAIT:
                break
            self.pause(wait)
        raise Problem(
            "crm_unavailable",
            f"{self.origin} is busy or cannot be reached ({fault}). Try again later.",
            status=503,
        )

    def json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise Problem(
                "crm_refused",
                f"{self.origin} answered HTTP {response.status_code} with something other than "
                "JSON. Check the connection's url.",
            ) from None


def header_number(response: httpx.Response, name: str) -> int | None:
    text = response.headers.get(name, "")
    return int(text) if text.isdecimal() else None


def _retry_after(response: httpx.Response) -> float:
    """The header gives seconds or a date."""
    if seconds := header_number(response, "Retry-After"):
        return seconds
    try:
        until = parsedate_to_datetime(response.headers.get("Retry-After", ""))
    except ValueError:
        return 0
    return until.timestamp() - time.time()


def quota_spent(title: str) -> Problem:
    return Problem(
        "crm_quota_spent",
        f"The {title} account has used up its API calls for the day. "
        "A sync's next run carries on where this one stopped.",
        status=429,
    )
