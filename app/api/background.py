"""Every module that declares a job or a periodic task. A worker needs these, and no route."""

from app.api.alerts import delivery
from app.api.alerts import service as alerts
from app.api.audit import recording  # noqa: F401  (It records what a sync does by itself.)
from app.api.datasets import combining
from app.api.decisions import registry as decisions
from app.api.erasures import erasing
from app.api.models import service as models
from app.api.models.checking import checks, comparing
from app.api.models.checking import service as evaluations
from app.api.record import erasing as old_leads
from app.api.record import uploads
from app.api.syncs import pulls, running, syncs
from app.api.syncs import recording as run_records
from app.platform.keys import kept_pages
from app.platform.web import claims

MODULES = (
    alerts,
    checks,
    claims,
    combining,
    comparing,
    decisions,
    delivery,
    evaluations,
    erasing,
    kept_pages,
    models,
    old_leads,
    run_records,
    uploads,
    pulls,
    running,
    syncs,
)
