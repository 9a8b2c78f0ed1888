"""Downloads go to a server on loopback, never to the publishers."""

import asyncio
import hashlib
import os
import socket
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse

from shared.data import CorpusUnavailableError, corpora, download, load_messages
from shared.messages import Message
from tests.data.examples import tarred, zipped
from tests.servers import serve_app

ENRON = tarred(
    {
        "enron1/Summary.txt": b"Two mails",
        "enron1/ham/1.ham.txt": b"Subject: caf\xe9\r\nat noon \x00",
        "enron1/spam/2.spam.txt": b"Subject: win",
    }
)
ENRON_MESSAGES = [Message("Subject: café\nat noon \0", "ham"), Message("Subject: win", "spam")]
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
            monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 10)
        case "timed out":
            monkeypatch.setattr(download, "TIMEOUT", 0.1)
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


def test_the_sample_is_balanced_and_no_two_messages_are_alike():
    messages = load_messages("sample")
    assert Counter(message.label for message in messages) == {"ham": 240, "spam": 240}
    words = [set(message.text.lower().split()) for message in messages]
    assert max(len(a & b) / len(a | b) for n, a in enumerate(words) for b in words[:n]) < 0.4
