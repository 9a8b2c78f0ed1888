import base64
import plistlib

import pytest

from shared.data import load_messages, loading
from shared.errors import InputError
from shared.mail.view import Part, ReaderView
from shared.messages import came_from_mail
from tests.data.examples import delimited, mbox, plain_mail

ONE, TWO = plain_mail("One"), plain_mail("Two")


def emlx(mail, flags=1):
    return f"{len(mail):<10}\n{mail}".encode() + plistlib.dumps({"flags": flags})


def test_a_thunderbird_profile(load_folder, caplog):
    deleted = plain_mail("Gone", headers="X-Mozilla-Status: 0009\n")
    files = {"Inbox": mbox(ONE, deleted), "Inbox.sbd/Work": mbox(TWO), "Junk": f"From \n{TWO}"}
    litter = {"Inbox.msf": "// index", "Trash": "", "msgFilterRules.dat": 'version="9"'}
    expected = [("One\nHello", "inbox"), ("Two\nHello", "work"), ("Two\nHello", "junk")]
    assert load_folder(files | litter) == expected
    assert "left out 1 mail (marked as deleted): 'Inbox:2'" in caplog.text


def test_apple_mail(load, load_folder):
    files = {
        "INBOX.mbox/AB-12/Data/Messages/1.emlx": emlx(ONE),
        "INBOX.mbox/AB-12/Data/Messages/2.emlx": emlx(TWO, flags=3),
        "INBOX.mbox/AB-12/Data/Attachments/1/2/notes.txt": "Attached",
        "Junk.mbox/mbox": mbox(TWO),
        "Junk.mbox/table_of_contents": b"\0\1",
    }
    assert load_folder(files) == [("One\nHello", "inbox"), ("Two\nHello", "junk")]
    assert load("1.emlx", emlx(ONE)) == [("One\nHello", None)]


def test_gmail_labels(load, load_folder):
    tags = ["Inbox,Spam reports", "Unread,Spam", "=?UTF-8?Q?B=C3=BCro,Inbox?="]
    box = mbox(*(plain_mail("Hi", headers=f"X-Gmail-Labels: {each}\n") for each in tags))
    assert [label for _, label in load("a.mbox", box)] == ["ham", "spam", "ham"]
    assert {label for _, label in load_folder({"spam/a.mbox": box})} == {"spam"}
    picked = load("a.mbox", box, pick_label="büro")
    assert [label for _, label in picked] == ["not büro", "not büro", "büro"]


def test_labels_in_any_header(load, caplog):
    verdicts = ["X-Spam-Status: Yes, score=9.1\n", "X-Spam-Status: No, score=0.2\n", ""]
    box = mbox(*(plain_mail("Hi", headers=each) for each in verdicts))
    load("a.mbox", box)
    assert "--label-column X-Spam-Status" in caplog.text
    found = load("a.mbox", box, label_column="x-spam-status")
    assert [label for _, label in found] == ["yes", "no", None]
    with pytest.raises(InputError, match="nor a mail header"):
        load("a.mbox", box, label_column="X-Class")


def test_whole_mails_in_a_table(load):
    encoded = plain_mail(
        "One", base64.b64encode(b"Hidden").decode(), "Content-Transfer-Encoding: base64\n"
    )
    russian = plain_mail("Two", "Привет", "Content-Type: text/plain; charset=koi8-r\n")
    table = delimited([("message", "label"), (encoded, "ham"), (russian, "spam")])
    assert load("a.csv", table) == [("One\nHidden", "ham"), ("Two\nПривет", "spam")]
    whole = [encoded, russian.encode("koi8-r").decode("latin-1")]
    assert [text for text, _ in load("a.csv", table, raw_mail=True)] == whole


def test_whole_mail_is_byte_for_byte_without_its_framing(load):
    mail = plain_mail("Caf\xe9", "\xff\x80\n\nFrom here\n>From there")
    quoted = mail.replace(">From", ">>From").replace("\nFrom here", "\n>From here")
    crlf = mail.replace("\n", "\r\n")
    assert load("a.eml", crlf.encode("latin-1"), raw_mail=True) == [(crlf, None)]
    box = mbox(quoted, TWO).encode("latin-1")
    assert load("a.mbox", box, raw_mail=True) == [(mail, None), (TWO, None)]
    assert load("1.emlx", emlx(ONE), raw_mail=True) == [(ONE, None)]
    assert ReaderView(Part(mail)).subject == "Café"


def test_whole_mail_needs_mail(load, load_folder, caplog):
    with pytest.raises(InputError, match="no whole mail, which --mail raw needs"):
        load("a.csv", "text\nhello\n", raw_mail=True)
    with pytest.raises(InputError, match="no whole mail"):
        load_messages("sample", raw_mail=True)
    assert load_folder({"1.eml": ONE, "2.txt": "Hello"}, raw_mail=True) == [(ONE, None)]
    assert "(not a whole mail): '2.txt'" in caplog.text


def test_the_length_limit_counts_a_whole_mails_text(load, monkeypatch):
    monkeypatch.setattr(loading, "MAX_TEXT_LENGTH", 20)
    assert load("a.eml", ONE, raw_mail=True) == [(ONE, None)]
    with pytest.raises(InputError, match="the limit is 20"):
        load("a.eml", plain_mail("One", "word " * 9), raw_mail=True)


def test_messages_know_that_they_came_from_mail(tmp_path):
    (tmp_path / "a.eml").write_text(ONE)
    assert came_from_mail(load_messages(tmp_path))
    assert not came_from_mail(load_messages("sample"))
