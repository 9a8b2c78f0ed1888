import base64
import logging
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import ValidationError

from attacker.core.errors import OracleError
from attacker.oracle.settings import OracleSettings
from shared.errors import InputError
from tests.oracle.fakes import FakeOracle, reply, status
from tests.servers import serve_app

SECRETS = ("pass-w0rd-in-url", "key/in+the-query", "token-in-the-header")


@pytest.fixture
def secret_options(serve, monkeypatch):
    monkeypatch.setenv("MY_KEY", SECRETS[2])
    url = serve(None).replace("//", f"//me:{SECRETS[0]}@") + "/score?key=key%2Fin%2Bthe-query"
    return {"url": url, "header_env": {"X-Key": "MY_KEY"}}


def test_secrets_reach_the_oracle(connect, secret_options):
    fake = FakeOracle()
    connect(fake, **secret_options).score(["a"])
    (request,) = fake.requests
    basic = base64.b64decode(request.headers["authorization"].removeprefix("Basic ")).decode()
    sent = (basic.removeprefix("me:"), request.query_params["key"], request.headers["x-key"])
    assert sent == SECRETS


@pytest.mark.parametrize("code", [200, 400, 401, 500])
def test_echoed_secrets_are_stored_and_shown_nowhere(
    connect, secret_options, code, tmp_path, caplog
):
    def echo(texts):
        request = fake.requests[-1]
        said = f"{request.url.query} {request.headers['authorization']} {SECRETS}"
        return reply({"error": said, "scores": [said, {"a": said}]}, code)

    caplog.set_level(logging.DEBUG)
    fake = FakeOracle(always=echo)
    oracle = connect(fake, **secret_options)
    try:
        shown = repr(oracle.score(["a", "b"]))
    except OracleError as error:
        shown = str(error)
    assert "***" in shown
    settings = oracle.connection.settings
    ours = [r.getMessage() for r in caplog.records if r.name != "uvicorn.access"]  # the server's
    shown += f"{ours} {settings!r} {settings.public()} {settings.model_dump_json()}"
    shown += "".join(file.read_text("latin-1") for file in tmp_path.iterdir())
    for secret in (*SECRETS, "the-query", fake.requests[0].headers["authorization"][6:]):
        assert secret not in shown


def test_a_bad_url_is_not_repeated():
    with pytest.raises(ValidationError, match="full address") as raised:
        OracleSettings(url="htp://me:hunter22@127.0.0.1/score")
    assert "hunter22" not in str(raised.value)


def test_a_redirect_is_not_followed(connect, secret_options):
    elsewhere = FakeOracle()
    with serve_app(elsewhere) as url:
        fake = FakeOracle(always=status(307, headers={"Location": f"{url}/score?key=hunter22"}))
        with pytest.raises(OracleError, match="redirects are not followed") as raised:
            connect(fake, **secret_options).score(["a"])
    assert not elsewhere.requests
    assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"token_env": "hunter22"}, "--token-env is not set"),
        ({"token_env": "TWO_LINES"}, "one line"),
        ({"header_env": {"X-Key: hunter22": "TWO_LINES"}}, "NAME=VARIABLE"),
        ({"header_env": {"User-Agent": "TWO_LINES"}}, "dancin sets it"),
        ({"ca_file": __file__}, "certificates"),
    ],
)
def test_bad_credentials_are_refused_unshown(connect, monkeypatch, options, cause):
    monkeypatch.setenv("TWO_LINES", "hunter22\nX-More: 1")
    with pytest.raises(InputError, match=cause) as raised:
        connect(**options)
    assert "hunter22" not in str(raised.value)


class SaysSpam(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = b'{"scores": ["spam"]}'
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_private_certificate_needs_its_authority(connect, tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with HTTPServer(("127.0.0.1", 0), SaysSpam) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/score"
        try:
            with pytest.raises(OracleError, match="--ca-file"):
                connect(url=url).score(["a"])
            oracle = connect(url=url, ca_file=tmp_path / "ca.pem")
            assert oracle.score(["a"])[0].verdict.label == "spam"
            assert oracle.spent == 1
        finally:
            server.shutdown()


def test_spamds_user_is_part_of_its_name():
    model = "spamd://ann@example.org@127.0.0.1:783"
    assert OracleSettings(model=model).name == model
    assert OracleSettings(model="ftp://a-token@127.0.0.1").name == "ftp://127.0.0.1"
