"""What a report holds of messages and secrets."""

import shlex
import sys
from pathlib import Path

import pytest
from fastapi.responses import JSONResponse

from attacker.oracle.secrets import public_name
from tests.audit import toy
from tests.audit.test_audit import figures


def holding(needle):
    files = [path for path in Path("run").rglob("*") if path.is_file()]
    return {path.name for path in files if needle.encode() in path.read_bytes()}


@pytest.mark.parametrize("status", [403, 422, 500])
@pytest.mark.parametrize("after", [0, 200, "the test"])
def test_the_files_for_ci_quote_no_message_from_an_error(scan, oracle, dancin, status, after):
    healthy, echoed = oracle.answer, "pencil"

    def echo(texts):
        if len(oracle.received) <= after:
            return healthy(texts)
        return JSONResponse({"detail": f"{echoed} {texts[0]}"}, status)

    if after == "the test":
        scan("--attacks", "typos")
        after = 0
    oracle.answer = echo
    outcome = scan("--attacks", "typos", "--fail-above", "50%")
    assert outcome.code == 3 and echoed in outcome.output
    assert "report.html" in holding(echoed) and not {"summary.md", "junit.xml"} & holding(echoed)
    assert f"HTTP {status}. The details are in report.html" in Path("run/junit.xml").read_text()
    if dancin("compare", "run", "run", "--markdown", "change.md").code == 0:
        assert echoed not in Path("change.md").read_text()


@pytest.mark.parametrize("secret", ["T0KEN123", "hunter", "caf%C3%A9-key"])
def test_a_secret_in_the_urls_path_is_in_no_file(scan, oracle, secret):
    oracle.app.post("/hooks/{token}/score")(oracle.score)
    url = oracle.url.replace("/score", f"/hooks/{secret}/score")
    assert scan("--oracle", url, "--attacks", "typos").code == 0 and not holding(secret)
    oracle.answer = lambda texts: JSONResponse({"detail": f"Cannot POST {url}"}, 404)
    outcome = scan("--oracle", url, "--attacks", "typos")
    assert outcome.code == 3 and secret not in outcome.output and not holding(secret)


def test_a_secret_in_a_models_command_is_in_no_file(dancin):
    Path("filter.sh").write_text(
        "if grep -q prize; then echo 0.9; elif [ -e broken ]\n"
        'then echo "$@ ${4#-p}" >&2; else echo 0.1; fi'
    )
    Path("data.tsv").write_text("".join(f"{m.label}\t{m.text}\n" for m in toy.messages(12)))
    model = "cmd:sh filter.sh --api-key sk-live-123 --user=hunter22 -pswordfish"
    command = ("scan", "--model", model, "--data", "data.tsv", "--run", "run", "--budget", 200)
    assert dancin(*command, "--attacks", "typos").code == 0
    assert "'cmd:sh ***'" in figures()["command"]
    Path("broken").touch()
    outcome = dancin(*command, "--attacks", "typos")
    assert outcome.code == 3 and holding("--api-key")
    for secret in ("sk-live-123", "hunter22", "swordfish"):
        assert not holding(secret) and secret not in outcome.output


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("http://127.0.0.1:8000/score", "http://127.0.0.1:8000/score"),
        ("https://a.test", "https://a.test"),
        ("https://me:pw@a.test/v1/chat/completions?key=k#f", "https://a.test/v1/chat/completions"),
        ("https://a.test/bot123:ABC/score;jsessionid=1", "https://a.test/***/***"),
        ("https://a.test/v2/models/mine/infer", "https://a.test/v2/models/***/infer"),
        ("cmd:./filter", "cmd:./filter"),
        ("cmd:env KEY=1 ./filter", "cmd:env ***"),
        ("cmd:KEY=1 ./filter", "cmd:*** ***"),
        (f"cmd:{shlex.quote(sys.executable)} 'open", f"cmd:{sys.executable} ***"),
        ("spamd://me:pw@mail.test:783", "spamd://mail.test:783"),
        ("models/filter.joblib", "models/filter.joblib"),
    ],
)
def test_an_oracles_public_name(given, shown):
    assert public_name(given) == shown == public_name(shown)


@pytest.mark.parametrize(
    ("options", "quotes"),
    [
        (("--attacks", "stuffing"), True),
        (("--attacks", "typos", "--label", "ham"), True),
        (("--attacks", "typos"), False),
    ],
)
def test_a_report_that_quotes_honest_messages_says_so_at_its_top(scan, options, quotes):
    outcome = scan(*options)
    top = Path("run/report.html").read_text().partition("<h1>")[0]
    assert ("honest messages" in top) == ("quote honest" in outcome.output) == quotes
    rows = Path("run/attacks.jsonl").read_text()
    assert any(m.text in rows for m in toy.messages(60) if m.label == "ham") == quotes
