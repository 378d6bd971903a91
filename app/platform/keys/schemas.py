from datetime import datetime

from pydantic import Field

from app.platform.keys.tables import Role
from app.platform.schemas import Answer, RequestBody

_ROLE = (
    "`score` may only score leads; `viewer` may read and download, and changes nothing; `admin` "
    "may do everything."
)


class KeyRequest(RequestBody):
    name: str = Field(
        default="unnamed", max_length=200, description="Who uses the key.", examples=["Web form"]
    )
    role: Role = Field(default="score", description=_ROLE)


class KeyAnswer(Answer):
    id: str = Field(description="The id to revoke it by. This is not the key itself.")
    name: str = Field(description="Who uses the key.")
    role: Role = Field(description=_ROLE)
    hint: str = Field(description="The key's first characters, to recognise it by.")
    created_at: datetime = Field(description="When it was made.")
    revoked_at: datetime | None = Field(description="When it was revoked. Null while it works.")


class NewKey(KeyAnswer):
    key: str = Field(description="The key itself. Save it now: it cannot be shown again.")
