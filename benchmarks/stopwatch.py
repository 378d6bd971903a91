"""Calls to a live server, each timed and put down to the route that answered it."""

import time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
import lxml.html
from fastapi.routing import iter_route_contexts
from starlette.routing import compile_path

from app.console.site import create_console
from benchmarks.harness import cpu_seconds
from tests.support.servers import Server


class Timing(NamedTuple):
    seconds: float
    api_seconds: float  # CPU in the API's own process, where single scores wait for it.
    worker_seconds: float
    route: str
    case: str
    status: int

    def __str__(self) -> str:
        cpu = f"CPU of the API {self.api_seconds:5.2f}, worker {self.worker_seconds:5.2f}"
        return f"{self.seconds:7.3f} s  {cpu}  {self.status} {self.route} ({self.case})"


def routes_of(server: Server) -> list[str]:
    """Such as `GET /v1/models/{model}`, in the order in which the server tries them."""
    described = server.client.get("/openapi.json").json()["paths"]
    api = [f"{method.upper()} {path}" for path, calls in described.items() for method in calls]
    console = iter_route_contexts(create_console(None).routes)
    return api + [f"{method} {page.path}" for page in console for method in sorted(page.methods)]


class Stopwatch:
    def __init__(self, server: Server, shape: str) -> None:
        self.routes = routes_of(server)
        self.timings: list[Timing] = []
        self.failures: list[str] = []
        self._client, self._shape = server.client, shape
        self._pids = server.popen.pid, server.worker_pid
        self._patterns = {route: compile_path(f"/{route}")[0] for route in self.routes}

    def send(
        self, method: str, path: str, case: str = "", *, may_refuse: bool = False, **options: Any
    ) -> httpx.Response:
        request = self._client.build_request(method, path, **options)
        request.read()  # Writing the body is the client's work.
        called = f"/{method} {request.url.path}"
        route = next((route for route, each in self._patterns.items() if each.match(called)), "")
        before, started = self._cpu(), time.perf_counter()
        response = self._client.send(request)
        seconds = time.perf_counter() - started
        api, worker = (now - then for now, then in zip(self._cpu(), before, strict=True))
        case, status = f"{self._shape} {case}".strip(), response.status_code
        self.timings.append(Timing(seconds, api, worker, route or called[1:40], case, status))
        if response.is_error and not (may_refuse and status == 422):
            self.failures.append(f"{method} {path} ({case}): {status} {response.text[-400:]}")
            print(self.failures[-1], flush=True)
        return response

    def post(self, path: str, case: str = "", /, **body: Any) -> Any:
        """To the API, waiting for any job."""
        return self.send("POST", f"/v1/{path}?wait=300", case, json=body).json()

    def submit(self, path: str, *, password: str = "", csv: str = "") -> httpx.Response:
        """A page's form as it is offered. With an empty field that it needs, it is refused."""
        page = lxml.html.fromstring(self._client.get(path, follow_redirects=True).text)
        sent, files = {"csrf": page.xpath("//input[@name='csrf']/@value")[:1]}, {}
        for form in page.forms:
            if form.method == "POST" and urlsplit(form.action or path).path == path:
                for name, value in form.form_values():
                    if name != "csrf":
                        sent.setdefault(name, []).append(value)
                sent |= dict.fromkeys(form.xpath(".//input[@type='password']/@name"), password)
                files |= dict.fromkeys(form.xpath(".//input[@type='file']/@name"), ("a.csv", csv))
        return self.send("POST", path, may_refuse=True, data=sent, files=files or None)

    def sign_in(self, key: str) -> None:
        assert self.submit("/console/sign-in", password=key).is_redirect

    def _cpu(self) -> list[float]:
        return [cpu_seconds(pid) for pid in self._pids]
