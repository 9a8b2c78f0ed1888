import pytest
from playwright.sync_api import expect

PATIENCE = 120_000
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
MARKUP = '😀👩‍👩‍👧 </script><img src=x onerror="document.title=1"><b>&amp; {{7*7}}'


@pytest.fixture(scope="session")
def browser():
    from benchmarks.screenshot import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a breach of the Content Security Policy, in any tab."""
    context, faults = browser.new_context(viewport=LAPTOP), []
    context.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    opened = context.new_page()
    opened.requests = []
    opened.on("request", lambda request: opened.requests.append(request.url))
    yield opened
    context.close()
    assert not faults


def copied(page, rewrite):
    """Copy a rewrite with its button, and return what is then pasted in another tab."""
    rewrite.get_by_text("As a recipient sees it").click()
    rewrite.locator(".copy").click()
    assert rewrite.locator(".copy").inner_text() == "Copied"
    with page.context.new_page() as other:
        other.set_content("<textarea></textarea>")
        other.press("textarea", "ControlOrMeta+V")
        return other.input_value("textarea")


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
