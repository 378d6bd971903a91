from datetime import datetime

from pydantic import Field

from app.api.alerts.tables import AlertCode, DeliveryStatus
from app.platform.schemas import Answer, RequestBody


class AlertAnswer(Answer):
    id: str = Field(description="The same in the messages of its opening and its closing.")
    code: AlertCode = Field(description="What happened.")
    message: str = Field(description="The same in words. It holds no lead's data.")
    model: str = Field(description="The name of the model concerned.")
    sync_id: str | None = Field(description="The sync concerned, if any.")
    opened_at: datetime = Field(description="When it began.")
    closed_at: datetime | None = Field(description="When it ended. Null while it is open.")


class AlertTargetRequest(RequestBody):
    url: str = Field(
        max_length=2000,
        description="Where to POST each alert. Its origin must be in LEADLIFT_ALERT_ORIGINS.",
        examples=["https://chat.example.com/hooks/abc123"],
    )
    name: str | None = Field(None, max_length=200, description="What to call it in lists.")


class DeliveryAnswer(Answer):
    id: str = Field(description="The `webhook-id` of each attempt.")
    alert_id: str | None = Field(description="The alert that it tells of. Null for a test.")
    status: DeliveryStatus = Field(description="`pending` while there are attempts left.")
    attempts: int = Field(description="How often it was sent.")
    error: str | None = Field(description="Why the last attempt failed, if it did.")
    attempted_at: datetime | None = Field(description="When it was last sent.")
    next_attempt_at: datetime | None = Field(description="When it will be sent again.")


class AlertTargetAnswer(Answer):
    id: str = Field(description="The id to test or delete it by.")
    name: str = Field(description="What it is called.")
    origin: str = Field(description="Its URL without the path, which may be a credential.")
    created_at: datetime = Field(description="When it was made.")
    last_delivery: DeliveryAnswer | None = Field(None, description="The message last sent to it.")


class NewAlertTarget(AlertTargetAnswer):
    url: str = Field(description="The whole URL, which is not shown again.")
    secret: str = Field(description="Verifies the signatures. Save it now: it is not shown again.")
