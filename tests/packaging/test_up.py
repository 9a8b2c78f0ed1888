"""`docker compose up` from an empty state, with this environment's packages and no download."""

import runpy
import signal
import socket
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest

from shared.data import corpora, load_messages
from tests.packaging.replay import Image, Network
from tests.packaging.tools import ROOT

ENRON = "Message ID,Subject,Message,Spam/Ham\n0,gas,the meter is read,ham\n1,win,cheap pills,spam\n"


def put_enron(folder):
    (folder / corpora.ENRON_COPY).parent.mkdir(parents=True)
    (folder / corpora.ENRON_COPY).write_text(ENRON)


def test_both_services_start_and_an_attack_flips_a_message(tmp_path):
    network = Network()
    oracle, attacker = (
        Image(service, tmp_path / service, network, install=False)
        for service in ("oracle", "attacker")
    )
    put_enron(tmp_path / "attacker/input")  # Left to itself, the attacker would choose it.
    texts = [message.text for message in load_messages("sample") if message.label == "spam"]
    with (
        socket.create_server(("127.0.0.1", 0)) as hub,  # The generator's download never ends.
        oracle.started(),
        attacker.started(HF_ENDPOINT=f"http://127.0.0.1:{hub.getsockname()[1]}") as process,
    ):
        answer = httpx.post(
            f"{attacker.url}/attack",
            json={"text": texts[0], "attacks": ["combined"], "max_queries": 50},
            headers={"Host": "attacker"},
            timeout=300,
        )
        assert answer.json().get("status") == "flipped", answer.text + attacker.log()
        before, after = httpx.post(
            f"{oracle.url}/score",
            json={"texts": [texts[0], answer.json()["rewrite"]]},
            headers={"Host": "oracle"},
        ).json()["scores"]
        assert before["spam"] > 0.5 > after["spam"]
        assert "Using the sample corpus, as the oracle does" in attacker.log()
    assert process.returncode == 128 + signal.SIGTERM, attacker.log()


@pytest.mark.parametrize("service", ["oracle", "attacker"])
def test_an_images_user_can_read_its_scripts_whatever_the_clones_modes(service, tmp_path):
    Image(service, tmp_path, Network(), install=False)
    scripts = [*(tmp_path / "app/docker").iterdir()]
    assert scripts and all(script.stat().st_mode & 0o004 for script in scripts)


def test_the_attacker_takes_enron_from_the_oracle_that_chose_it(tmp_path, monkeypatch):
    follow = runpy.run_path(str(ROOT / "docker/default_corpus.py"))["follow"]
    monkeypatch.setattr(corpora, "ENRON_COPY_SHA256", sha256(ENRON.encode()).hexdigest())
    monkeypatch.setenv("DANCIN_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("DANCIN_DATA_DIR", "DANCIN_DATA_MIRROR"):
        monkeypatch.setenv(name, "")
    put_enron(offered := tmp_path / "offered")
    handler = partial(SimpleHTTPRequestHandler, directory=offered)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert follow(url) is None
        (offered / "default-corpus").write_text("enron")
        assert follow(url) == "enron"
        server.shutdown()
    assert follow(url) is None
    assert len(load_messages("enron")) == 2
