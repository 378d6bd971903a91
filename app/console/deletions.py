"""A decision outlives what it was made from, so a page asks before it links there."""

from collections.abc import Callable

from app.api.decisions import service as decisions
from app.api.decisions.tables import Decision, Valuation
from app.api.models.registry import load_version
from app.console.addresses import address
from app.errors import Problem
from app.platform.runtime import Runtime


def form_of(runtime: Runtime, decision: Decision, **query: str) -> str | None:
    """None once the model, or an offer's valuation, has been deleted."""
    if not has_its_model(runtime, decision):
        return None
    if not (retention := decision.request.get("retention")):
        return address("models", decision.reference, decision.kind, **query)
    valuation_id = retention["valuation_id"]
    if _is_gone(lambda: decisions.get(runtime, Valuation, valuation_id)):
        return None
    return address("valuations", valuation_id, "offer", **query)


def has_its_model(runtime: Runtime, decision: Decision) -> bool:
    return not _is_gone(lambda: load_version(runtime, decision.reference))


def _is_gone(read: Callable[[], object]) -> bool:
    try:
        read()
    except Problem as problem:
        if problem.status != 404:
            raise
        return True
    return False
