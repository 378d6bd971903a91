"""Who is making changes: the key behind the request, or a sync that acts by itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Actor:
    """`name` is None until a key has been shown. `entries` are the audit's, by what they say."""

    name: str | None
    path: str = ""
    entries: dict[tuple[str, str], int] = field(default_factory=dict)


current_actor: ContextVar[Actor | None] = ContextVar("current_actor", default=None)


@contextmanager
def acting_as(name: str | None, path: str = "") -> Iterator[None]:
    token = current_actor.set(Actor(name, path))
    try:
        yield
    finally:
        current_actor.reset(token)


def identify(name: str | None) -> None:
    """For a request that shows its key later than in its headers, as a browser's session does."""
    if actor := current_actor.get():
        actor.name = name


def actor_name() -> str | None:
    actor = current_actor.get()
    return actor.name if actor else None
