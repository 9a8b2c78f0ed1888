"""Downloads go to a server on loopback, never to the publishers."""

import asyncio
import csv
import hashlib
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse

from shared.data import CorpusUnavailableError, corpora, load_messages
from shared.messages import Message
from tests.data.examples import tarred, zipped
from tests.servers import serve_app

ENRON = tarred(
    {
        "enron1/Summary.txt": b"Two mails",
        "enron1/ham/1.ham.txt": b'Subject: caf\xe9\r\nat noon, "sharp"\r\n\x00',
        "enron1/spam/2.spam.txt": b"Subject: win\r\n",
    }
)
ENRON_MESSAGES = [
    Message('Subject: café\nat noon, "sharp"\n\0', "ham"),
    Message("Subject: win\n", "spam"),
]
COPY = (
    "Message ID,Subject,Message,Spam/Ham,Date\r\n"
    '0,café,"at noon, ""sharp""\n\0",ham,2001-01-01\r\n1,win,,spam,2001-01-02\r\n'
).encode()
SMS = zipped({"SMSSpamCollection": 'ham\t"Wait\nspam\tWin £5\tnow\n', "readme": "Credit"})


@pytest.fixture(scope="module")
def server():
    app, state = FastAPI(), SimpleNamespace()

    @app.get("/moved/{place:path}")
    def moved(place: str):
        return RedirectResponse(f"/{place}")

    @app.get("/{place:path}")
    async def serve(place: str):
        state.requests.append(place)
        await asyncio.sleep(state.delay)
        return Response(state.files.get(place, b""), 200 if place in state.files else 404)

    with serve_app(app) as state.url:
        yield state


@pytest.fixture
def mirror(server, monkeypatch, tmp_path):
    server.files = {"enron-spam/enron1.tar.gz": ENRON, "sms-spam/sms+spam+collection.zip": SMS}
    server.requests, server.delay = [], 0
    monkeypatch.delenv("DANCIN_DATA_DIR", raising=False)
    monkeypatch.setenv("DANCIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("DANCIN_DATA_MIRROR", server.url)
    monkeypatch.setattr(corpora, "ENRON_URL", f"{server.url}/moved/enron-spam")
    monkeypatch.setattr(corpora, "ENRON_SHA256", {"enron1": hashlib.sha256(ENRON).hexdigest()})
    monkeypatch.setattr(corpora, "ENRON_COPY_URL", f"{server.url}/moved/{corpora.ENRON_COPY}")
    monkeypatch.setattr(corpora, "ENRON_COPY_SHA256", hashlib.sha256(COPY).hexdigest())
    monkeypatch.setattr(corpora, "SMS_SHA256", hashlib.sha256(SMS).hexdigest())
    return server


def test_tests_are_offline_by_default():
    assert os.environ["DANCIN_DATA_OFFLINE"] == "1"


def test_a_corpus_is_downloaded_once(mirror):
    assert load_messages("enron") == load_messages("enron") == ENRON_MESSAGES
    assert load_messages("sms") == [Message('"Wait', "ham"), Message("Win £5\tnow", "spam")]
    assert mirror.requests == list(mirror.files)


def test_the_publishers_address_is_used_only_when_not_offline(mirror, monkeypatch):
    monkeypatch.delenv("DANCIN_DATA_MIRROR")
    with pytest.raises(CorpusUnavailableError, match="DANCIN_DATA_OFFLINE is set"):
        load_messages("enron")
    assert mirror.requests == []
    monkeypatch.setenv("DANCIN_DATA_OFFLINE", "0")
    assert load_messages("enron") == ENRON_MESSAGES


def test_a_damaged_cache_is_downloaded_again(mirror, tmp_path):
    load_messages("enron")
    (tmp_path / "cache/data/enron-spam/enron1.tar.gz").write_bytes(ENRON[:-9])
    assert load_messages("enron") == ENRON_MESSAGES
    assert len(mirror.requests) == 2


def test_the_data_folder_comes_first_and_has_no_checksum(mirror, monkeypatch, tmp_path):
    monkeypatch.setenv("DANCIN_DATA_DIR", str(tmp_path))
    (tmp_path / "enron-spam").mkdir()
    (tmp_path / "enron-spam/enron1.tar.gz").write_bytes(tarred({"enron1/ham/1.txt": b"Mine"}))
    assert load_messages("enron") == [Message("Mine", "ham")]
    assert mirror.requests == []
    (tmp_path / "enron-spam/enron1.tar.gz").write_text("<html>Not found</html>")
    with pytest.raises(CorpusUnavailableError, match="no messages in a ham or spam folder"):
        load_messages("enron")


@pytest.mark.parametrize("cause", ["wrong checksum", "status 404", "doesn't end", "timed out"])
def test_a_failed_download_names_its_cause_and_leaves_no_file(mirror, monkeypatch, tmp_path, cause):
    match cause:
        case "wrong checksum":
            mirror.files["enron-spam/enron1.tar.gz"] += b"\0"
        case "status 404":
            mirror.files.clear()
        case "doesn't end":
            monkeypatch.setattr(corpora, "MAX_DOWNLOAD_BYTES", 10)
        case "timed out":
            monkeypatch.setattr(corpora, "SILENCE_SECONDS", 0.1)
            mirror.delay = 30
    with pytest.raises(CorpusUnavailableError, match=f"{cause}.*DANCIN_DATA_DIR") as error:
        load_messages("enron")
    assert "\n" not in str(error.value)
    assert not [path for path in tmp_path.rglob("*.gz*") if path.suffix != ".lock"]


def test_a_refused_connection_does_not_show_the_mirrors_password(mirror, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("DANCIN_DATA_MIRROR", url)
        with pytest.raises(CorpusUnavailableError, match="refused") as error:
            load_messages("enron")
    assert "secret" not in str(error.value)


@pytest.fixture
def online(mirror, monkeypatch):
    """Both sources at their own addresses, which are on loopback."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("DANCIN_DATA_MIRROR")
    monkeypatch.setenv("DANCIN_DATA_OFFLINE", "0")
    mirror.files[corpora.ENRON_COPY] = COPY
    return mirror


@pytest.mark.parametrize("cause", ["wrong checksum", "status 404", "timed out"])
def test_the_second_source_has_the_same_messages(online, monkeypatch, caplog, cause):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        match cause:
            case "wrong checksum":
                online.files["enron-spam/enron1.tar.gz"] += b"\0"
            case "status 404":
                del online.files["enron-spam/enron1.tar.gz"]
            case "timed out":
                monkeypatch.setattr(corpora, "SILENCE_SECONDS", 1)
                url = f"http://127.0.0.1:{silent.getsockname()[1]}"
                monkeypatch.setattr(corpora, "ENRON_URL", url)
        assert load_messages("enron") == ENRON_MESSAGES
    assert "second source" in caplog.text and cause in caplog.text
    online.requests.clear()
    assert load_messages("enron") == ENRON_MESSAGES
    assert online.requests == []


def test_the_second_source_is_held_to_its_checksum(online):
    online.files = {corpora.ENRON_COPY: COPY.replace(b"win", b"won")}
    with pytest.raises(CorpusUnavailableError, match=r"status 404.*wrong checksum"):
        load_messages("enron")


def certificate(folder, name, issuer=None):
    command = (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
        f"-keyout {name}.key -out {name}.pem -addext subjectAltName=IP:127.0.0.1 "
        "-addext keyUsage=keyCertSign,digitalSignature "
    ) + (f"-CA {issuer}.pem -CAkey {issuer}.key" if issuer else "")
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.pem").read_text()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(ENRON)))
        self.end_headers()
        self.wfile.write(ENRON)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make certificates")
@pytest.mark.parametrize("is_complete", [True, False])
def test_an_incomplete_chain_is_not_trusted(online, monkeypatch, tmp_path, caplog, is_complete):
    certificate(tmp_path, "root")
    middle = certificate(tmp_path, "middle", "root")
    chain = certificate(tmp_path, "leaf", "middle") + middle * is_complete
    (tmp_path / "chain.pem").write_text(chain)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "chain.pem", tmp_path / "leaf.key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    with HTTPServer(("127.0.0.1", 0), Publisher) as publisher:
        publisher.socket = context.wrap_socket(publisher.socket, server_side=True)
        monkeypatch.setattr(corpora, "ENRON_URL", f"https://127.0.0.1:{publisher.server_port}")
        threading.Thread(target=publisher.handle_request, daemon=True).start()
        assert load_messages("enron") == ENRON_MESSAGES
    assert online.requests == ([] if is_complete else [corpora.ENRON_COPY])
    assert ("CERTIFICATE_VERIFY_FAILED" in caplog.text) != is_complete


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NO_PROXY", "fd00::/8"),
        ("ALL_PROXY", "socks5://me:secret@127.0.0.1:{port}"),
        ("HTTP_PROXY", "ftp://me:secret@127.0.0.1:{port}"),
        ("SSL_CERT_FILE", "missing.pem"),
    ],
)
def test_variables_that_httpx_rejects_are_named(online, monkeypatch, name, value):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv(name, value.format(port=online.url.rpartition(":")[2]))
    with pytest.raises(CorpusUnavailableError, match=f"{name}.*second source") as error:
        load_messages("enron")
    assert "secret" not in str(error.value) and "MIRROR" not in str(error.value)


def test_a_cache_that_cannot_be_written_is_named(mirror, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with pytest.raises(CorpusUnavailableError, match=r"the cache .* can't be used"):
        load_messages("enron")


@pytest.mark.parametrize(("name", "ham", "spam"), [("enron", 16_545, 17_171), ("sms", 4_827, 747)])
def test_the_real_corpora_are_whole(name, ham, spam):
    folder = os.environ.get("DANCIN_DATA_DIR")
    if not folder or not Path(folder, f"{name}-spam").is_dir():
        pytest.skip("needs the corpus under DANCIN_DATA_DIR")
    messages = load_messages(name)
    assert Counter(message.label for message in messages) == {"ham": ham, "spam": spam}
    if name == "sms":
        assert load_messages(Path(folder, "sms-spam")) == messages


def test_the_pinned_copy_is_the_real_corpus_as_a_table(monkeypatch, tmp_path):
    """The table is built here from the corpus, and has the checksum of the second source."""
    if not Path(os.environ.get("DANCIN_DATA_DIR", "missing"), "enron-spam/enron1.tar.gz").exists():
        pytest.skip("needs the archives under DANCIN_DATA_DIR")
    messages, copy = load_messages("enron"), tmp_path / corpora.ENRON_COPY
    copy.parent.mkdir()
    with copy.open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["Message ID", "Subject", "Message", "Spam/Ham", "Date"])
        for number, message in enumerate(messages):
            parts = message.text.removeprefix("Subject: ").split("\n", 1)
            table.writerow([number, *parts, message.label, message.id.split(".")[1]])
    assert hashlib.sha256(copy.read_bytes()).hexdigest() == corpora.ENRON_COPY_SHA256
    monkeypatch.setenv("DANCIN_DATA_DIR", str(tmp_path))
    assert load_messages("enron") == messages


def test_the_sample_is_balanced_and_no_two_messages_are_alike():
    messages = load_messages("sample")
    assert Counter(message.label for message in messages) == {"ham": 240, "spam": 240}
    words = [set(message.text.lower().split()) for message in messages]
    assert max(len(a & b) / len(a | b) for n, a in enumerate(words) for b in words[:n]) < 0.4
