"""A plain-text part is declared UTF-8 when its edits need that."""

import email
import email.policy

import pytest

from attacker.mail import Mail, marks
from attacker.text.edits import Edit
from shared.disguises import word_spans
from shared.mail.excerpt import read_plain
from tests.mail.samples import (
    HEAD,
    RUSSIAN,
    SAMPLES,
    TEXT,
    assert_only_text_changed,
    edits_of,
    mail,
    multipart,
    parse,
    part,
    shown,
)
from tests.mail.test_writing import CYRILLIC, rewritten

IN_BYTES = CYRILLIC.encode().decode("latin-1")
KEEP_THEIR_LABEL = {"wrong boundary", "wrong charset", "picture", "no body"}
"""The samples that have no sound part with words."""


def plain_texts(raw):
    """What `email` reads in each plain-text part, with flowed lines joined."""
    message = email.message_from_bytes(raw.encode("latin-1"), policy=email.policy.default)
    return [
        read_plain(
            each.get_content(),
            flowed=each.get_param("format") == "flowed",
            deletes_space=each.get_param("delsp") == "yes",
        ).text
        for each in message.walk()
        if each.get_content_type() == "text/plain" and not each.is_attachment()
    ]


@pytest.mark.parametrize("recode", [None, "base64", "quoted-printable"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - KEEP_THEIR_LABEL))
def test_every_build_of_mail_takes_any_character(name, newline, recode):
    raw = SAMPLES[name].replace("\r\n", "\n").replace("utf-8\n", "us-ascii\n")
    message = Mail(raw := raw.replace("\n", newline))
    at = next(s + 1 for s, _ in word_spans(message.text) if s >= message.body_start)
    edits = [Edit(at, at, "", "\u200b")]
    if recode:
        edits += [Edit(at := len(message.text), at, "", marks.recoding(recode))]
    rewrite = message.write(message.fitting(edits))
    assert_only_text_changed(raw, rewrite, markup=bool(recode))
    read = Mail(rewrite)
    assert read.text.replace("\u200b", "", 1) == message.text != read.text
    assert sorted(plain_texts(rewrite)) == sorted(p.text for p in read.parts if not p.is_html)
    assert parse(rewrite).get_all("mime-version") == ["1.0"]


def test_a_mail_without_mime_gets_the_three_headers():
    added = (
        "MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\n"
        "Content-Transfer-Encoding: 8bit\n"
    )
    assert rewritten(f"{HEAD}\nA free prize\n", "free", CYRILLIC) == (
        f"{HEAD}{added}\nA {IN_BYTES} prize\n"
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("text/plain", "text/plain; charset=utf-8"),
        ("text/plain;", "text/plain; charset=utf-8"),
        ('text/plain;\n\tCharset="US-ASCII";\n x=y', 'text/plain;\n\tCharset="utf-8";\n x=y'),
        ("text/plain; charset=us-ascii (Plain text)", "text/plain; charset=utf-8"),
        ('text/plain; x="; charset=a"', 'text/plain; x="; charset=a"; charset=utf-8'),
        ("text/plain; charset=; format=flowed", "text/plain; charset=utf-8; format=flowed"),
        ('text/plain; x="open', None),
        ("text/plain; charset*=''us-ascii", None),
    ],
)
def test_only_the_charset_parameter_changes(old, new):
    build = "Content-Type: {}\nContent-Transfer-Encoding: 8bit\n\nA {} prize\n".format
    rewrite = rewritten(raw := mail(build(old, "free"), "Hello"), "free", CYRILLIC)
    assert rewrite == (mail(build(new, IN_BYTES), "Hello") if new else raw)


@pytest.mark.parametrize(
    ("text", "encodings"),
    [
        ("A free prize\n", [None, "quoted-printable", "quoted-printable"]),
        ("A free prize\n" * 20, ["8bit"] * 3),
        ("free prize " * 90 + "\n", [None, "quoted-printable", "quoted-printable"]),
    ],
    ids=["one edit", "many edits", "a full line"],
)
def test_the_encoding_is_the_legal_one_that_changes_least(text, encodings):
    plain = part(text, charset="us-ascii", transfer="7bit")
    raw = mail(multipart("mixed", plain, plain), "Hello").replace("MIME-Version: 1.0\n", "")
    rewrite = rewritten(raw, "free", CYRILLIC)
    assert [each["content-transfer-encoding"] for each in parse(rewrite).walk()] == encodings
    assert rewrite.count("MIME-Version") == 1 and rewrite.count("8bit") == encodings.count("8bit")
    assert shown(rewrite)[1:] == [" ".join(text.replace("free", CYRILLIC).split())] * 2


def test_a_forwarded_mail_gets_its_own_mime_version():
    raw = mail(multipart("mixed", f"Content-Type: message/rfc822\n\n{HEAD}\n{TEXT}"), "Hello")
    assert rewritten(raw, "free", CYRILLIC).count("MIME-Version: 1.0\n") == 2


def test_a_converted_part_keeps_the_senders_own_escapes_and_breaks():
    head = part("", charset="latin-1", transfer="quoted-printable")
    rewrite = rewritten(mail(f"{head}Win=2E =A35 n=\now, free\n", "Hello"), "free", CYRILLIC)
    assert rewrite.endswith("\n\nWin=2E =C2=A35 n=\now, fr=D0=B5e\n")


@pytest.mark.parametrize(
    "raw",
    [
        mail(part("A free prize: ", charset="us-ascii") + "\xa35\n", "Hello"),
        mail(part("A free café prize, très bien: ", transfer="7bit") + "\xa35\n", "Hello"),
        mail(part(f"free {RUSSIAN}", charset="koi8-r").replace("koi8-r", "us-ascii"), "Hello"),
        mail(part("free 賞品\n", charset="iso-2022-jp").replace("iso-2022-jp", "ascii"), "Hello"),
        mail(part(f"free {RUSSIAN}", charset="koi8-r"), "Приз".encode("koi8-r").decode("latin-1")),
    ],
    ids=["Latin-1", "stray byte", "KOI8", "JIS", "unencoded subject"],
)
def test_bytes_that_might_be_garbled_keep_their_label(raw):
    assert edits_of(Mail(raw), "free", "")
    assert rewritten(raw, "free", "fr\u200bee") == raw


def test_utf_8_under_a_wrong_label_keeps_its_bytes():
    right = mail(part("A free café\n"), "Hello")
    rewrite = rewritten(right.replace("utf-8", "us-ascii"), "free", CYRILLIC)
    assert rewrite == right.replace("free", IN_BYTES)


def test_a_passage_may_need_utf_8_too():
    assert shown(Mail(SAMPLES["no MIME"]).with_text("thé à 5"))[1] == "thé à 5"
