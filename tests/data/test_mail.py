import base64
import mailbox
import os
from email.message import EmailMessage
from pathlib import Path

import pytest

from attacker.mail import Mail
from shared.data import load_messages
from shared.errors import InputError
from shared.mail.excerpt import read_html
from shared.messages import Message
from tests.mail import samples


def read(data):
    return Mail(data.decode("latin-1")).text


def mail(body, subject="Café offer", **options):
    message = EmailMessage()
    message["From"], message["To"] = "a@example.com", "b@example.com"
    if subject:
        message["Subject"] = subject
    message.set_content(body, **options)
    return message


@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1", "utf-16"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_the_subject_is_the_first_line_of_the_decoded_body(load, charset, line_end):
    cte = "base64" if charset == "utf-16" else "quoted-printable"
    body = "Win £5\nnow".encode(charset)
    message = mail(body, maintype="text", subtype="plain", params={"charset": charset}, cte=cte)
    data = message.as_bytes().replace(b"\n", line_end)
    assert load("a.eml", data) == load("no-suffix", data) == [("Café offer\nWin £5\nnow", None)]


def test_a_mail_without_a_subject_starts_with_its_body(load):
    assert load("a.eml", mail("Hello", subject=None).as_bytes()) == [("Hello", None)]


def test_a_folded_subject_is_one_line(load):
    subject = "Très " + "long " * 30 + "subject"
    assert load("a.eml", mail("Hello", subject).as_bytes()) == [(f"{subject}\nHello", None)]


@pytest.mark.parametrize("charset", [b"no-such-charset", b"us-ascii", b"utf-8", b"hex"])
def test_a_wrong_charset_loses_nothing(load, charset):
    data = b"Subject: Caf\xe9\nContent-Type: text/plain; charset=%s\n\nDon\x92t wait\n" % charset
    assert load("a.eml", data) == [("Café\nDon’t wait", None)]


STUB = "Please view this in a browser"
PITCH = "Cheap watches in every colour, sent to your door by tomorrow noon"


@pytest.mark.parametrize(
    ("plain", "html", "expected"),
    [
        (STUB, f"<p>{PITCH}</p>", PITCH),
        (f"{STUB} {STUB}", f'{PITCH}<div style="display:none">minutes of the meeting</div>', PITCH),
        (PITCH, "<a href=x><img src=y>Click</a>", PITCH),
        ("", "<p>Rich <b>words</b></p>", "Rich words"),
    ],
)
def test_the_alternative_that_is_shown_is_read_and_no_attachment(load, plain, html, expected):
    message = mail(plain, "Hi")
    message.add_alternative(html, subtype="html")
    message.add_alternative("BEGIN:VCALENDAR\n" * 20, subtype="calendar")
    message.add_attachment("Attached words", filename="a.txt")
    message.add_attachment(b"\x89PNG", maintype="image", subtype="png", disposition="inline")
    assert load("a.eml", message.as_bytes()) == [(f"Hi\n{expected}", None)]


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_the_text_is_the_readers_text_of_the_whole_mail(load, name):
    data = samples.SAMPLES[name].encode("latin-1")
    [(whole, _)] = load("a.eml", data, raw_mail=True)
    assert load("a.eml", data) == [(Mail(whole).text, None)]


def test_the_text_is_the_readers_text_on_the_spamassassin_corpus():
    folder = Path(os.environ.get("DANCIN_DATA_DIR", "missing"), "spamassassin")
    if not folder.is_dir():
        pytest.skip("The SpamAssassin corpus is not under DANCIN_DATA_DIR.")
    whole = load_messages(folder, raw_mail=True)
    assert [m.text for m in load_messages(folder)] == [Mail(m.text).text for m in whole]


@pytest.mark.parametrize(
    ("kind", "head", "expected"),
    [
        ("mixed", "Content-Disposition: inline; filename=a.patch\n", "Hi\nShown"),
        ("mixed", "Content-Type: text/plain; name=a.patch\n", "Hi"),
        ("report", "Content-Type: text/rfc822-headers\n", "Hi\nShown"),
        ("mixed", "Content-Type: message/rfc822\n\nTo: c@example.com\n", "Hi\nShown"),
        ("digest", "\nTo: c@example.com\n", "Hi\nShown"),
    ],
)
def test_inline_files_and_enclosed_mails_are_read(load, kind, head, expected):
    raw = samples.mail(samples.multipart(kind, f"{head}\nShown"), "Hi")
    assert load("a.eml", raw) == [(expected, None)]


def test_the_encoding_option_is_for_mail_that_names_no_charset(load):
    data = "Subject: Да\n\nНет".encode("koi8-r")
    assert load("a.eml", data, encoding="koi8-r") == [("Да\nНет", None)]


def test_html_is_reduced_to_what_a_reader_sees():
    html = """<head><title>T</title><style>p {}</style></head><![if x]><![ bad]><!-- note -->
    <p>Fish &amp;
    ch<b>ip</b>s<br>&pound;5</p><script>alert(1)</script><table><tr><td>a</td><td>b</td></table>"""
    assert read_html(html).text == "Fish & chips\n£5\na\nb"


def test_an_mbox_is_split_only_at_its_envelopes(tmp_path, load):
    box = mailbox.mbox(tmp_path / "box")
    box.add(mail("First\n\nFrom here on", "One"))
    box.add(mail("Second", "Two"))
    box.close()
    data = (tmp_path / "box").read_bytes()
    expected = [("One\nFirst\n\nFrom here on", None), ("Two\nSecond", None)]
    assert load("Inbox", data) == load("a.mbox", data.replace(b">From", b"From")) == expected
    with pytest.raises(InputError, match="must start with"):
        load("a.mbox", "Hello")


def test_a_maildir_and_its_folders(tmp_path):
    box = mailbox.Maildir(tmp_path / "mail")
    box.add(mail("Lunch?", "One"))
    (tmp_path / "mail/dovecot-uidlist").write_text("3 V1 N2")
    assert load_messages(tmp_path / "mail") == [Message("One\nLunch?")]
    box.add_folder("Spam").add(mail("Win", "Two"))
    expected = [Message("Two\nWin", "spam"), Message("One\nLunch?", "inbox")]
    assert load_messages(tmp_path / "mail") == expected


def word(charset, data):
    return b"=?%s?b?%s?=" % (charset.encode(), base64.b64encode(data))


@pytest.mark.parametrize(
    ("charset", "text", "data"),
    [
        ("gb2312", "請問價格", "請問價格".encode("gbk")),
        ("ks_c_5601-1987", "햏자 모임", "햏자 모임".encode("cp949")),
        ("shift_jis", "②番線", "②番線".encode("cp932")),
        ("iso-2022-jp", "②番髙", b'\x1b$B-"HV|b\x1b(B'),
        ("euc-jp", "②番", b"\xad\xa2\xc8\xd6"),
        ("iso-8859-1", "€5 – now", "€5 – now".encode("cp1252")),
        ("windows-874", "ลดราคา", "ลดราคา".encode("cp874")),
        ("koi8-r", "Скидка", "Скидка".encode("koi8-r")),
    ],
)
def test_charsets_are_read_as_mailers_mean_them(charset, text, data):
    folded = word(charset, data[:3]) + b"\n " + word(charset, data[3:])
    for subject in (word(charset, data), folded, data):
        head = b"Subject: %s\nContent-Type: text/plain; charset=%s" % (subject, charset.encode())
        assert read(head + b"\n\n" + data) == f"{text}\n{text}"
    whole = Mail((head + b"\n\n" + data).decode("latin-1"))
    assert Mail(whole.with_text(f"{text}\n{text} now")).text == f"{text}\n{text} now"


def test_a_subject_of_plain_and_encoded_words():
    subject = b"Re: =?utf-8?q?caf=C3=A9_?= =?latin1?q?cr=E8me?= or =?utf-8?b?a?= tea"
    assert read(b"Subject: " + subject) == "Re: café crème or =?utf-8?b?a?= tea"


@pytest.mark.parametrize(
    ("parameters", "body", "expected"),
    [
        ("format=flowed; delsp=yes", "a deli \nvery  \nvan\nBye", "a delivery van\nBye"),
        ("format=Flowed; DelSp=Yes", "> one  \n> two\nOK  \n From me", "> one two\nOK From me"),
        ("format=flowed", "one \ntwo", "one two"),
        ("format=flowed; delsp=yes", ">> one \n> two \n\nBye", ">> one\n> two \n\nBye"),
        ("format=flowed; delsp=yes", "Bye \n-- \nThe desk", "Bye \n-- \nThe desk"),
        ("format=fixed", "one \ntwo", "one \ntwo"),
    ],
)
def test_soft_line_breaks_are_undone(parameters, body, expected):
    assert read(f"Content-Type: text/plain; {parameters}\n\n{body}".encode()) == expected


def test_large_markup_reads_like_small_markup():
    html = '<style>b {}</style><p title="a > b">Fish &amp; ch<!-- <p> -->ips<td>now</td></p><a <a '
    small = "<table><tr><td>Fish &amp; ch<!-- <p> -->ips<td>now</table>"
    assert (
        read_html("<ul><li>" * 20_000 + html).text == read_html(small).text == "Fish & chips\nnow"
    )


def test_runaway_headers():
    subject = b"\n ".join([b"=?utf-8?q?a?="] * 20_000)
    data = b'Subject: %s\nContent-Type: text/plain; a="%s\n\nHello' % (subject, b";" * 200_000)
    assert read(data) == "a" * 20_000 + "\nHello"
