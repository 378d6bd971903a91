"""Wires the resources into one ASGI application."""

from functools import cache
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.alerts.routes import router as alerts
from app.api.audit.routes import router as audit
from app.api.datasets.routes import router as datasets
from app.api.decisions.campaigns.routes import router as campaigns
from app.api.decisions.forecasts.routes import router as forecasts
from app.api.decisions.targeting.routes import router as targeting
from app.api.decisions.valuations.routes import router as valuations
from app.api.erasures.routes import router as erasures
from app.api.models.checking.routes import router as checking
from app.api.models.explaining.routes import router as explain
from app.api.models.exporting.routes import router as exporting
from app.api.models.registry import Registry
from app.api.models.routes import router as models
from app.api.models.scoring.one_lead import ScoreOneLead
from app.api.models.scoring.routes import router as scoring
from app.api.models.scoring.stored_rows import router as stored_rows
from app.api.outline import INTRODUCTION, PATHS, TAGS
from app.api.record.routes import router as record
from app.api.reports.routes import router as reports
from app.api.syncs.routes import router as syncs
from app.console.pages import problem_page
from app.console.site import create_console
from app.platform.runtime import Runtime
from app.platform.web.dispatch import Dispatcher
from app.platform.web.docs_page import router as docs_page
from app.platform.web.job_routes import router as jobs
from app.platform.web.key_routes import router as keys
from app.platform.web.metrics import Metrics
from app.platform.web.middleware import RequestMiddleware
from app.platform.web.openapi import complete_spec
from app.platform.web.operations import router as operations
from app.platform.web.problems import handle_problems
from app.platform.web.query import query_checker

ROUTERS: list[APIRouter] = [
    datasets,
    models,
    checking,
    scoring,
    stored_rows,
    exporting,
    targeting,
    campaigns,
    valuations,
    forecasts,
    record,
    explain,
    reports,
    syncs,
    alerts,
    erasures,
    audit,
    keys,
    jobs,
    operations,
    docs_page,
]


def create_app(runtime: Runtime) -> ASGIApp:
    runtime.cache(Registry)  # Now, and not on the event loop.
    metrics = Metrics(runtime)
    return RequestMiddleware(
        runtime, metrics, PATHS, create_dispatcher(runtime, metrics), problem_page
    )


def create_dispatcher(runtime: Runtime, metrics: Metrics) -> Dispatcher:
    """It reads no database, so that a helper can start while that is down."""
    api = create_api()
    api.state.runtime = runtime
    api.state.metrics = metrics
    console = create_console(runtime)

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        await (console if PATHS.pages.fullmatch(scope["path"]) else api)(scope, receive, send)

    return Dispatcher(runtime, api=routed, shortcut=ScoreOneLead(runtime))


def create_api() -> FastAPI:
    api: FastAPI = FastAPIOffline(
        title="Leadlift",
        version=version("leadlift"),
        description=INTRODUCTION,
        openapi_tags=[{"name": name, "description": text} for name, text in TAGS.items()],
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(query_checker(PATHS))],
        static_url="/docs-assets",
        form_limits={"max_files": 2, "max_fields": 50},  # Each part may hold 1 MB of memory.
        docs_url=None,  # The page is our own, on the files that this serves.
        redoc_url=None,  # ReDoc calls out to the internet.
    )
    handle_problems(api)
    for router in ROUTERS:
        api.include_router(router)
    describe = api.openapi
    api.openapi = cache(lambda: complete_spec(describe(), PATHS))  # type: ignore[method-assign]
    return api
