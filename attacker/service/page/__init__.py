"""`GET /`: a page to try the attacker on one message."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from attacker.api.serving import render_document

router = APIRouter()


@cache
def _document() -> str:
    return render_document(Path(__file__).parent, "page", connect="'self'")


@router.get("/", include_in_schema=False)
async def page() -> HTMLResponse:
    """It holds no data and so needs no API key. Its script asks for one when a route does."""
    headers = {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}
    return HTMLResponse(_document(), headers=headers)
