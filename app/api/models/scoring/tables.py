import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from app.platform.db import Base


class LoggedScore(Base):
    """`scored_at` is in microseconds since 1970, and `value` is a probability or an amount.

    `allows_for_age` marks a chance as of that day, for a lead that had been waiting.
    `shown_closed` marks a lead whose own fields had its outcome already.
    """

    __tablename__ = "score_log"
    # The key is the only index, so a score costs one entry in one tree.
    __table_args__ = ({"sqlite_with_rowid": False},)

    # No foreign key: a cascade over millions of rows would hold up every other writer.
    model: Mapped[str] = mapped_column(primary_key=True)
    lead_id: Mapped[str] = mapped_column(primary_key=True)
    scored_at: Mapped[int] = mapped_column(sa.BigInteger, primary_key=True)
    version: Mapped[int]
    value: Mapped[float]
    grade: Mapped[str]
    allows_for_age: Mapped[bool]
    shown_closed: Mapped[bool]
