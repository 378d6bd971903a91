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
from tests.support.servers import ROOT

# A helper's failure inside $(…) or a pipe would not stop the script, so each status is logged.
PRELUDE = """set -euo pipefail
curl() { command curl --noproxy '*' -w '%{stderr}status %{http_code}\\n' "$@"; }
"""


def run_page(page, server, folder):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    script = "".join(block for block in blocks if not block.startswith("make "))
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
    return result.stdout


def test_the_readme_leads_to_a_score_and_a_target_fraction(demo_server, tmp_path):
    output = run_page("README.md", demo_server, tmp_path)
    score, end = json.JSONDecoder().raw_decode(output)
    assert 0 < score["probability"] < 1 and len(score["reasons"]) == 3
    assert 0 < json.loads(output[end:])["target_fraction"] < 1


def test_the_walkthrough_ends_in_a_contact_list(demo_server, tmp_path):
    synthetic.prospects().write_csv(tmp_path / "prospects.csv")
    synthetic.leads().write_csv(tmp_path / "leads.csv")
    run_page("docs/walkthrough.md", demo_server, tmp_path)
    contacts = pl.read_csv(tmp_path / "contacts.csv")
    assert contacts.height == 60000 // 300 and "yes" not in contacts["opted_out"]
    assert pl.read_csv(tmp_path / "scored.csv")["leadlift_probability"].null_count() == 0


@pytest.mark.parametrize(
    "page",
    [
        "models",
        "combining",
        "history",
        "explaining",
        "decisions",
        "testing",
        "purchases",
        "warehouse",
    ],
)
def test_a_pages_calls_succeed(page, demo_server, tmp_path):
    assert run_page(f"docs/{page}.md", demo_server, tmp_path)


def test_the_query_for_coefficients_gives_those_of_the_api(demo_server):
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
    with closing(sqlite3.connect(demo_server.installation.data_dir / "leadlift.db")) as database:
        rows = database.execute(query).fetchall()
    coefficients = ok(demo_server.client.get("/v1/models/demo@1"))["coefficients"]
    assert rows == [(row["term"], row["estimate"], row["std_error"]) for row in coefficients]


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [text.replace(" ", "-") for text in headings], (page.name, anchor)


def test_the_examples_on_the_docs_page_succeed_as_they_stand(demo_client):
    spec = ok(demo_client.get("/openapi.json"))

    def example(schema):
        """What Swagger UI fills in: a schema's own example, or else one from each property."""
        if "$ref" in schema:
            return example(spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        if "examples" in schema:
            return schema["examples"][0]
        if "anyOf" in schema:
            return example(schema["anyOf"][0])
        if "properties" in schema:
            return {name: example(each) for name, each in schema["properties"].items()}
        return schema["default"]

    tried = 0
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {})
            parameters = {
                each["name"]: each["schema"].get("examples", [None])[0]
                for each in operation.get("parameters", [])
                if each.get("required")
            }
            # These need a file of the user's, an id that the user is given, or a CRM account.
            needs_user = "multipart/form-data" in content or None in parameters.values()
            if needs_user or (operation["tags"] == ["CRM"] and method != "get"):
                continue
            body = content.get("application/json")
            response = demo_client.request(
                method,
                path.format(**parameters),
                params={k: v for k, v in parameters.items() if f"{{{k}}}" not in path},
                json=body and (body.get("example") or example(body["schema"])),
            )
            assert response.status_code in (200, 201), (method, path, response.text)
            tried += 1
    assert tried >= 35
