"""Importing is nearly all of a start, so a process imports only what it is going to use."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

# structlog, httpx and uvicorn import these if they find them, for features that are not used here.
_UNUSED_EXTRAS = ("rich", "pygments", "watchfiles")
# Fitting needs these, and scoring does not.
SOLVERS = ("scipy.interpolate", "scipy.linalg", "scipy.ndimage", "scipy.optimize", "scipy.sparse")


@contextmanager
def loading() -> Iterator[None]:
    """Keep the garbage collector off what is imported here, now and later: it never dies."""
    hidden = [name for name in _UNUSED_EXTRAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None fails the import.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


def defer_solvers() -> None:
    """From now on, `from scipy import optimize` imports nothing until `optimize` is used."""
    for name in SOLVERS:
        package, _, module = name.rpartition(".")
        vars(import_module(package)).setdefault(module, _Deferred(name))


class _Deferred(ModuleType):
    """Unlike `importlib.util.LazyLoader` in Python 3.11, an ordinary import is safe in threads."""

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self.__name__), attribute)
