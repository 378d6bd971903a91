"""The page /docs: Swagger UI, set up by the script beside this file."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_PAGE = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Leadlift API</title>
<link rel="stylesheet" href="docs-assets/swagger-ui.css">
<link rel="icon" href="docs-assets/favicon.png">
<style>
.swagger-ui .gist p {{ font: 16px/1.5 sans-serif; color: #1b2430; overflow-wrap: anywhere; }}
.swagger-ui .gist a {{ font-weight: bold; color: #1f5fa8; }}
</style>
</head>
<body>
<div id="swagger-ui"></div>
<script src="docs-assets/swagger-ui-bundle.js"></script>
<script>{_SCRIPT}</script>
</body>
</html>
"""

router = APIRouter()


@router.get("/docs", include_in_schema=False)
async def docs_page() -> HTMLResponse:
    return HTMLResponse(_PAGE)
