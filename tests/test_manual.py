"""The manual's calls, run as they are written against the demo."""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing

import polars as pl
import pytest

from app.demo import synthetic
from tests.support.api import ok
from tests.support.manual import blocks_of, is_excerpt
from tests.support.servers import ROOT

# A helper's failure inside $(…) or a pipe would not stop the script, so each status is logged.
PRELUDE = """set -euo pipefail
curl() { command curl --noproxy '*' -w '%{stderr}status %{http_code}\\n' "$@"; }
"""
HELPERS = blocks_of("docs/score-leads.md")[0][0]
PAGES = sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))
# These need a database or a stand-in, and have their tests beside the syncs'.
PAGES_WITH_CONNECTIONS = ("docs/crm.md", "docs/databases.md", "docs/run-unattended.md")
PAGES_WITH_CALLS = [
    page
    for page in PAGES
    if page not in ("docs/score-leads.md", *PAGES_WITH_CONNECTIONS)
    and any(re.search(r"(^|\()api ", block, re.M) for block, _ in blocks_of(page))
]


@pytest.fixture
def folder(tmp_path):
    synthetic.prospects().write_csv(tmp_path / "prospects.csv")
    synthetic.leads().write_csv(tmp_path / "leads.csv")
    return tmp_path


def run_page(page, server, folder):
    """Every answer that it prints. A sample must be part of the last answer of its block."""
    blocks = [each for each in blocks_of(page) if not each[0].startswith("make ")]
    script = HELPERS + "printf '\\0'\n".join(block for block, _ in blocks)
    result = subprocess.run(
        ["bash", "-c", PRELUDE + script.replace("localhost:8000", server.url)],
        cwd=folder,
        env={**os.environ, "KEY": server.installation.key},
        capture_output=True,
        text=True,
    )
    statuses = re.findall(r"^status (\d+)$", result.stderr, re.M)
    assert result.returncode == 0, result.stdout + result.stderr
    assert statuses and set(statuses) <= {"200", "201"}, result.stdout + result.stderr
    printed = [list(answers_in(output)) for output in result.stdout.split("\0")]
    for (block, sample), answers in zip(blocks, printed, strict=True):
        for name, value in (sample or {}).items():
            assert is_excerpt({name: value}, answers[-1]), (block, name, answers[-1].get(name))
    return [answer for answers in printed for answer in answers]


def answers_in(output):
    while (output := output.lstrip()).startswith("{"):
        answer, end = json.JSONDecoder().raw_decode(output)
        output = output[end:]
        yield answer


def test_the_readme_leads_to_a_score_and_a_target_fraction(demo_server, folder):
    score, targeting = run_page("README.md", demo_server, folder)
    assert 0 < score["probability"] < 1 and len(score["reasons"]) == 3
    assert 0 < targeting["target_fraction"] < 1


def test_the_walkthrough_ends_in_a_contact_list(demo_server, folder):
    run_page("docs/score-leads.md", demo_server, folder)
    contacts = pl.read_csv(folder / "contacts.csv")
    assert contacts.height == 60000 // 300 and "yes" not in contacts["opted_out"]
    assert pl.read_csv(folder / "scored.csv")["leadlift_probability"].null_count() == 0


@pytest.mark.parametrize("page", PAGES_WITH_CALLS)
def test_a_pages_calls_succeed_and_answer_as_its_samples_do(page, demo_server, folder):
    assert "(score-leads.md#the-api-helper)" in (ROOT / page).read_text()
    run_page(page, demo_server, folder)


def test_the_helper_is_defined_once():
    assert [page for page in PAGES if "api()" in (ROOT / page).read_text()] == [
        "docs/score-leads.md"
    ]


@pytest.mark.parametrize(
    "stale",
    [{"gone": None}, {"rows": 5}, {"notes": [{"code": "b"}]}, {"verdict": "It is weak…"}],
)
def test_a_stale_sample_is_noticed(stale):
    answer = {"rows": 4, "notes": [{"code": "a"}], "verdict": "It is good (0.8). Use it."}
    assert is_excerpt({"rows": 4.1, "verdict": "It is good (0.7). …"}, answer)
    assert not is_excerpt(stale, answer)


def test_the_query_for_coefficients_gives_those_of_the_api(demo_server):
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
    with closing(sqlite3.connect(demo_server.installation.data_dir / "leadlift.db")) as database:
        rows = database.execute(query).fetchall()
    coefficients = ok(demo_server.client.get("/v1/models/demo@1"))["coefficients"]
    assert rows == [(row["term"], row["estimate"], row["std_error"]) for row in coefficients]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors_of(page):
    """As GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page).lower(), re.M)
    return [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / name for name in ("README.md", "CHANGELOG.md", *PAGES)):
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub("`.*?`", "", prose_of(page))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), (page.name, link)
            assert not anchor or anchor in anchors_of(target), (page.name, link)
