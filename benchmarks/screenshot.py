"""Photograph the top of a report for the docs: python -m benchmarks.screenshot RUN."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

from attacker.audit.report.files import REPORT_FILE

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextmanager
def chromium() -> Iterator[Browser]:
    """The Chromium on PATH, headless and kept off the network."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        raise FileNotFoundError("chromium is not on PATH. On Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


def main(run: Path, out: Path = Path("docs/images/report.png")) -> None:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 900}, device_scale_factor=1.5)
        page.goto((run / REPORT_FILE).resolve().as_uri(), timeout=0)
        last = page.locator("#attacks").bounding_box()
        assert last is not None
        height = last["y"] + last["height"] + 8
        shot = page.screenshot(
            full_page=True, clip={"x": 0, "y": 0, "width": 1200, "height": height}
        )
    image = Image.open(io.BytesIO(shot)).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE).save(out, optimize=True)
    print(f"Wrote {out}: {out.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    typer.run(main)
