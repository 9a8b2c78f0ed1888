import shlex
import socketserver
import sys
import threading

import pytest
from fastapi.testclient import TestClient

from oracle_service.service.app import create_app


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])


class Client(TestClient):
    def score(self, *texts):
        return self.post("/score", json={"texts": texts})

    def scores(self, *texts):
        answer = self.score(*texts)
        assert answer.status_code == 200, answer.text
        return answer.json()["scores"]

    def verdicts(self, *texts):
        return [max(scores, key=scores.get) for scores in self.scores(*texts)]


@pytest.fixture
def served(command, monkeypatch):
    """`dancin-oracle serve --model ...` in this process: a client, or the error if it refuses."""

    def start(model, *options):
        clients = []

        def run_server(spec, settings, *_):
            clients.append(Client(create_app(spec.open(), settings), raise_server_exceptions=False))

        monkeypatch.setattr("oracle_service.service.app.run_server", run_server)
        code, _, said = command("serve", "--model", model, *options)
        assert code == (0 if clients else 2), said
        return clients[0] if clients else said

    return start


@pytest.fixture
def script(tmp_path):
    """The `cmd:` of a shell script, which runs in `tmp_path`."""

    def write(body):
        path = tmp_path / "my filter.sh"
        path.write_text(f"cd {shlex.quote(str(tmp_path))}\n{body}\n")
        return f"cmd:sh {shlex.quote(str(path))}"

    return write


@pytest.fixture
def fake_spamd():
    """The address of a server that gives `reply(mail)`, and the requests that it has had."""
    requests, servers = [], []

    def start(reply):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                requests.append(request := self.rfile.read())
                self.wfile.write(reply(request.partition(b"\r\n\r\n")[2]))

        servers.append(server := socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"spamd://127.0.0.1:{server.server_address[1]}", requests

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
