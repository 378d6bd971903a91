"""Schemathesis on our own spec. LEADLIFT_TEST_EXAMPLES=200 makes it a long run."""

import os
import subprocess
import sys

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]


def test_no_generated_request_gets_a_500_or_an_answer_outside_the_spec(install, tmp_path):
    examples = os.environ.get("LEADLIFT_TEST_EXAMPLES")
    site = install()
    server = site.serve("--demo")
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            f"--header=Authorization: Bearer {site.key}",
            f"--checks={','.join(CHECKS)}",
            f"--max-examples={examples or 3}",
            f"--phases={'examples,coverage,fuzzing' if examples else 'examples,fuzzing'}",
            "--seed=1",
            "--warnings=off",
            "--generation-database=none",
            "--suppress-health-check=all",
            "--request-timeout=320",
            # With no connection stored, no other call can reach out to a CRM.
            "--exclude-name-regex=^(POST|PUT) /v1/connections(/[^/]*)?$",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "internal_error" not in server.log, "A job failed unexpectedly"
