"""A webhook's body: the Standard Webhooks envelope, and a `text` for chat tools."""

import re
from typing import Any

import orjson

from app.api.alerts.schemas import AlertAnswer
from app.api.alerts.tables import Alert, AlertCode
from app.platform.db import utc_now
from app.platform.settings import Settings

TITLES: dict[AlertCode, str] = {
    "run_failed": "A run failed",
    "feed_stopped": "A feed stopped",
    "driver_drifted": "A main driver drifted",
    "track_record_off": "The track record left its range",
    "version_promoted": "A version was promoted",
}

# Chat tools differ in their markup and in how to escape it, but a mention or a link needs one of
# these signs, or a bare address. Look-alikes and a word joiner read the same in all of them.
_LOOK_ALIKES = str.maketrans("<>[]&", "\u2039\u203a()\uff06")
_STARTS_A_LINK = re.compile(r"(?<=[@#])(?=\w)|(?<=[.:])(?=[^\W\d]|/)")
_WORD_JOINER = "\u2060"


def alert_body(settings: Settings, alert: Alert) -> str:
    event, opening = ("closed", "Resolved") if alert.closed_at else ("opened", "Leadlift")
    text = f"{opening}: {as_plain_text(alert.message)}"
    if settings.public_url:
        text += f" {settings.public_url.rstrip('/')}/console/alerts"
    return _body(f"alert.{event}", text, AlertAnswer.model_validate(alert).model_dump(mode="json"))


def trial_body() -> str:
    return _body("alert.test", "Leadlift: This is a test. Alerts will arrive here.", {})


def as_plain_text(message: str) -> str:
    """A model's or a column's name is a user's text, and must not call a channel or link out."""
    return _STARTS_A_LINK.sub(_WORD_JOINER, " ".join(message.translate(_LOOK_ALIKES).split()))


def _body(event: str, text: str, data: dict[str, Any]) -> str:
    body = {"type": event, "timestamp": utc_now(), "text": text, "data": data}
    return orjson.dumps(body, option=orjson.OPT_UTC_Z).decode()
