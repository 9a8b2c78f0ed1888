"""Debian's mail filters on loopback, with nothing that uses the network or learns from a query."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from shared.messages import Message

START_SECONDS = 900
BOGOFILTER_CUTOFF = 0.99
"""Its stock `spam_cutoff`. What it calls unsure is delivered, and so counts as ham."""
RSPAMD_STOCK = Path("/etc/rspamd")
OFFLINE_MODULES = {"chartable", "forged_recipients", "maillist", "regexp", "settings", "trie"}
"""Every other module of Rspamd is off, including any that a later version adds."""
RSPAMD_CONFIG = """
.include "$CONFDIR/common.conf"
options {{
    filters = "chartable,regexp";
    url_tld = "$SHAREDIR/effective_tld_names.dat";
    tempdir = "$DBDIR";
    disable_monitoring = true;
    disable_hyperscan = true;
    dns {{ nameserver = ["127.0.0.1:{dns_port}"]; timeout = 0.1s; retransmits = 1; }}
    task_timeout = 60s;
    soft_reject_on_timeout = true;
}}
logging {{ type = "console"; level = "warning"; }}
worker "normal" {{ bind_socket = "127.0.0.1:{port}"; count = 1; }}
"""


def program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def trained_bogofilter(messages: Iterable[Message], folder: Path) -> str:
    """Train a word list on raw mails. Returns the `--model` that asks it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "wordlist.db").unlink(missing_ok=True)
    command = ["bogofilter", "--no-config-file", "--bogofilter-dir", str(folder)]
    files: dict[str | None, list[str]] = {"spam": [], "ham": []}
    with TemporaryDirectory() as mails:
        for number, message in enumerate(messages):
            path = Path(mails, str(number))
            path.write_bytes(message.text.encode("latin-1"))
            files[message.label].append(f"{path}\n")
        for label, flag in (("spam", "-s"), ("ham", "-n")):
            subprocess.run([*command, flag, "-b"], input="".join(files[label]).encode(), check=True)
    return f"cmd:{shlex.join([*command, '-TT'])}"


@contextmanager
def running_spamd(port: int = 0) -> Iterator[str]:
    """Yields its `--model`."""
    port = _free(port)
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        options = [
            "--local",
            f"--listen=127.0.0.1:{port}",
            "--nouser-config",
            "--max-children=1",
            "--max-conn-per-child=100000",
            "--syslog=stderr",
            "--cf=dns_available no",
            "--cf=use_bayes 0",
            "--cf=bayes_auto_learn 0",
            *(["--username=nobody"] if os.getuid() == 0 else []),
        ]
        with _running("spamd", options, Path(folder), port, b"PING SPAMC/1.5\r\n\r\n"):
            yield f"spamd://127.0.0.1:{port}"


@contextmanager
def running_rspamd(port: int = 0) -> Iterator[str]:
    """Yields its `--oracle`. Its name server is a socket held here, which forwards nothing."""
    port = _free(port)
    with TemporaryDirectory() as name, socket.socket(type=socket.SOCK_DGRAM) as dns:
        folder = Path(name)
        dns.bind(("127.0.0.1", 0))
        config = folder / "rspamd.conf"
        config.write_text(RSPAMD_CONFIG.format(port=port, dns_port=dns.getsockname()[1]))
        (folder / "override.d").mkdir()
        for module in RSPAMD_STOCK.glob("modules.d/*.conf"):
            if module.stem not in OFFLINE_MODULES:
                (folder / "override.d" / module.name).write_text("enabled = false;\n")
        options = ["--no-fork", f"--config={config}", f"--var=CONFDIR={RSPAMD_STOCK}"]
        options += [f"--var={it}={folder}" for it in ("LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR")]
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
            options += ["--user=nobody", "--group=nogroup"]
        with _running("rspamd", options, folder, port, b"GET /ping HTTP/1.0\r\n\r\n"):
            yield f"http://127.0.0.1:{port}/checkv2"


def _free(port: int) -> int:
    """Raises if `port` is taken, so that no other server is mistaken for ours."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _running(name: str, options: list[str], folder: Path, port: int, ping: bytes) -> Iterator[None]:
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [program(name) or name, *options],
            cwd=folder,
            env=os.environ | {"HOME": str(folder)},
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(port, ping):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.2)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(port: int, ping: bytes) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 60) as connection:
        connection.sendall(ping)
        return bool(connection.recv(1))
    return False
