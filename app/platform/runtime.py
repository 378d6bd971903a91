"""What one process shares between requests and jobs: settings, database, storage and caches."""

import base64
import hmac
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, TypeVar, cast

import structlog
from cryptography.fernet import Fernet
from fastapi import Depends, Request

from app.platform.db import Database
from app.platform.settings import Settings
from app.platform.storage import Storage

log = structlog.get_logger()

REFRESH_SECONDS = 0.5
TIDY_SECONDS = 30


class Cache(ABC):
    """Database rows held in memory, one instance a process: `runtime.cache(YourSubclass)`.

    It is reloaded twice a second, and keeps what it has while the database is down. Call
    `refresh()` after committing a change, so that this process sees it at once.
    """

    def __init__(self, runtime: "Runtime") -> None:
        self.runtime = runtime
        self._reloading = threading.Lock()

    @abstractmethod
    def reload(self) -> None:
        """Read the database, then replace attributes whole: readers take no lock."""

    def refresh(self) -> None:
        with self._reloading:  # Else a slow, older read could overwrite a newer one.
            self.reload()
        self.runtime.refreshes += 1


CacheT = TypeVar("CacheT", bound=Cache)


class Runtime:
    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings = settings
        self.database = Database(settings)
        self.storage = Storage(settings, self.database)
        self.stopping = threading.Event()
        self.refreshes = 0  # Grows whenever a cache may have changed.
        self.before_closing: list[Callable[[], None]] = []
        self._caches: dict[type[Cache], Cache] = {}
        self._adding_cache = threading.RLock()

    def cache(self, kind: type[CacheT]) -> CacheT:
        """This process's instance of `kind`. Only the first call reads the database."""
        if kind not in self._caches:
            with self._adding_cache:
                if kind not in self._caches:
                    cache = kind(self)
                    cache.refresh()
                    self._caches[kind] = cache
                    self.repeat(cache.refresh, seconds=REFRESH_SECONDS, name=kind.__name__)
        return cast(CacheT, self._caches[kind])

    def refresh_caches(self) -> None:
        for cache in list(self._caches.values()):
            cache.refresh()

    def secret(self, purpose: str) -> bytes:
        """32 bytes for signing or encrypting: one value a purpose, the same on every replica."""
        return hmac.digest(self._installation_secret, purpose.encode(), "sha256")

    def cipher(self, purpose: str) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(self.secret(purpose)))

    def repeat(
        self, task: Callable[[], object], *, seconds: float, name: str, at_once: bool = False
    ) -> None:
        """Run `task` on a thread of its own, every so many seconds until the process stops."""

        def loop() -> None:
            failing, wait = False, 0 if at_once else seconds
            while not self.stopping.wait(wait):
                wait = seconds
                try:
                    task()
                    failing = False
                except Exception:
                    if not failing:
                        log.warning("background_task_failing", task=name, exc_info=True)
                    failing = True

        threading.Thread(target=loop, name=name, daemon=True).start()

    def stop_from_signal(self) -> None:
        """The thread that a signal interrupts may hold the event's lock, so another one sets it."""
        threading.Thread(target=self.stopping.set, daemon=True).start()

    def keep_host_tidy(self) -> None:
        self.storage.scratch.remove_abandoned()
        self.repeat(self.storage.tidy_this_host, seconds=TIDY_SECONDS, name="tidy")
        self.repeat(self.database.empty_write_ahead_log, seconds=TIDY_SECONDS, name="checkpoint")

    def close(self) -> None:
        self.stopping.set()
        for action in self.before_closing:
            action()
        self.storage.scratch.close()
        self.database.engine.dispose()

    @cached_property
    def _installation_secret(self) -> bytes:
        if self.settings.secret_key:
            return self.settings.secret_key.get_secret_value().encode()
        # In storage, which every replica shares, and so apart from the database that it protects.
        return self.storage.first_written("secret.key", secrets.token_urlsafe(32).encode()).strip()


async def _runtime_of(request: Request) -> Runtime:
    return cast(Runtime, request.app.state.runtime)


RuntimeDep = Annotated[Runtime, Depends(_runtime_of)]
