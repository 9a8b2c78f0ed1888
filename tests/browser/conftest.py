import pytest

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
MARKUP = '😀👩‍👩‍👧 </script><img src=x onerror="document.title=1"><b>&amp; {{7*7}}'


@pytest.fixture(scope="session")
def browser():
    from benchmarks.screenshot import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a breach of the Content Security Policy."""
    opened, faults = browser.new_page(viewport=LAPTOP), []
    opened.requests = []
    opened.on("request", lambda request: opened.requests.append(request.url))
    opened.on("pageerror", faults.append)
    opened.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    yield opened
    opened.close()
    assert not faults


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
