import email
import socket
import threading
from email import policy

import pytest

OK = b"SPAMD/1.1 0 EX_OK\r\n"


def echo(mail):
    return OK + b"X-New: 1\r\nSpam: " + mail.strip() + b"\r\n\r\n"


def test_its_verdict_stands_and_its_scores_keep_their_order(served, fake_spamd):
    url, _ = fake_spamd(echo)
    lines = ["False ; -2 / 5.0", "False ; 4.8 / 5", "False ; 4.9 / 5.0", "True ; 5.0 / 5.0"]
    lines += ["True ; 60.0 / 5.0", "True ; 1000.0 / 5.0", "True ; 1100.0 / 5.0"]
    client = served(url, "--mail=raw")
    spam = [scores["spam"] for scores in client.scores(*lines)]
    assert spam == sorted(set(spam)) and spam[2] < 0.5 < spam[3] and spam[-1] < 1
    stricter = served(url, "--mail=raw", "--threshold=4.9", "--classes=ok,junk")
    assert stricter.verdicts(*lines[1:3]) == ["ok", "junk"]


def test_raw_mail_goes_as_it_is_and_a_text_in_a_mail(served, fake_spamd):
    url, requests = fake_spamd(lambda _: echo(b"True ; 6 / 5"))
    served(url, "--mail=raw").scores("A: \xe9\n\nb")
    assert requests.pop() == b"CHECK SPAMC/1.5\r\nContent-length: 8\r\n\r\nA: \xe9\n\nb\n"
    served(url).scores("Subject: привет")
    mail = email.message_from_bytes(requests.pop().partition(b"\r\n\r\n")[2], policy=policy.default)
    assert (mail["Subject"], mail.get_content().strip()) == ("Message", "Subject: привет")


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (b"", 500),
        (OK + b"\r\n", 500),
        (OK + b"Spam: False ; 1.0 / 5", 500),
        (OK + b"Spam: False ; nan / 5.0\r\n\r\n", 500),
        (b"SPAMD/1.0 76 Bad header line\r\nSpam: False ; 0 / 5\r\n\r\n", 500),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", 500),
        (b"SPAMD/1.0 75 EX_TEMPFAIL\r\n", 503),
    ],
)
def test_any_other_reply_is_an_error(served, fake_spamd, reply, status):
    answer = served(fake_spamd(lambda _: reply)[0]).score("x")
    assert answer.status_code == status and "spamd answered" in answer.json()["detail"]


def test_silence_and_a_closed_port_are_errors(served, fake_spamd):
    released = threading.Event()
    url, _ = fake_spamd(lambda _: released.wait() and b"")
    answer = served(url, "--timeout=0.2").score("x")
    released.set()
    assert "within 0.2 s" in answer.json()["detail"] or answer.status_code == 503
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        answer = served(f"spamd://127.0.0.1:{unheard.getsockname()[1]}").score("x")
    assert answer.status_code == 503 and "refused" in answer.json()["detail"]


@pytest.mark.parametrize("user", ["ann@example.org", "ann%40example.org"])
def test_the_user_in_the_address_is_sent(served, fake_spamd, user):
    url, requests = fake_spamd(lambda _: echo(b"True ; 6 / 5"))
    served(url.replace("//", f"//{user}@"), "--mail=raw").scores("a\n")
    assert requests[-1].startswith(b"CHECK SPAMC/1.5\r\nUser: ann@example.org\r\nContent-length")


@pytest.mark.parametrize(
    "rest", ["//", "783", "//h:x", "//h:1/path", "//me:hunter2@h:1", "//a%0D%0AX%3A1@h:1"]
)
def test_a_bad_address_is_refused(served, rest):
    error = served(f"spamd:{rest}")
    assert "spamd://HOST:PORT" in error and "hunter2" not in error
