"""How evaluating, a campaign and its page grow with a file's columns."""

from contextlib import closing
from pathlib import Path

from benchmarks.stopwatch import Stopwatch
from benchmarks.sweep_inputs import Exports
from tests.support.api import train, upload
from tests.support.servers import Installation

_WIDTHS = (200, 2000)
_ECONOMICS = {"contribution": 400, "contact_cost": 90}


def evaluate_and_plan(folder: Path, widths: tuple[int, ...] = _WIDTHS) -> None:
    """800 rows, 600 of them seen in training, of 200 and of 2,000 columns"""
    with closing(Installation(folder)) as site:
        server = site.serve()
        Stopwatch(server, "").sign_in(site.key)
        server.client.get("/")  # The first page of any kind loads the templates.
        for width in widths:
            leads = Exports(1400, padding=width - 6).leads(0)
            parts = leads[:1200], leads[600:]
            past, newer = (upload(server.client, part.write_csv())["id"] for part in parts)
            model = train(server.client, past, "won", features=["visits", "source"])["name"]
            watch = Stopwatch(server, f"{width:,} columns")
            watch.post(f"models/{model}/evaluate", dataset_id=newer)
            campaign = watch.post("campaigns", model=model, dataset_id=newer, economics=_ECONOMICS)
            watch.send("GET", f"/console/campaigns/{campaign['id']}")
            assert not watch.failures
            print(*watch.timings, sep="\n", flush=True)
