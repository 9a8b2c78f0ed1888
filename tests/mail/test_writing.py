"""What is read of a mail, and the bytes that an edit becomes."""

import pytest

from attacker.mail import Mail, marks
from attacker.mail.alignment import WINDOW, differences
from attacker.text.edits import Edit, apply_edits
from shared.errors import InputError
from tests.mail.samples import (
    HTML,
    SAMPLES,
    TEXT,
    assert_only_text_changed,
    edits_of,
    mail,
    multipart,
    part,
    shown,
)

SEEN = " ".join(TEXT.split())
CYRILLIC = "fr\N{CYRILLIC SMALL LETTER IE}e"


def rewritten(raw, old, new, **options):
    message = Mail(raw)
    rewrite = message.write(message.fitting(edits_of(message, old, new)))
    assert_only_text_changed(raw, rewrite, **options)
    return rewrite


def html(source, charset="us-ascii"):
    return mail(part(source, "html", charset, "7bit"), "Hello")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("nested", f"Your free prize\n{TEXT}Sent by the shop list"),
        ("KOI8", "Приз Вам" + "\nЗаберите свой бесплатный приз сегодня." * 3),
        ("flowed", "Your free prize\nClaim your free prize today.\n\nBye"),
        ("no subject", TEXT.strip()),
        ("no body", "Your free prize"),
        ("wrong charset", "Café prize\n" + TEXT.strip().replace("free", "frée")),
    ],
)
def test_the_text_is_the_subject_and_what_is_shown(name, text):
    assert Mail(SAMPLES[name]).text == text


def test_what_a_browser_hides_is_not_read():
    hidden = '<div style="display: none">a<div>b</div>c</div><script>"<p>d"</script>'
    assert (
        Mail(html(f"one{hidden} <i title='>'>two</i> &lt; 3 < 4")).text == "Hello\none two < 3 < 4"
    )
    assert Mail(html('<p style="display:none">one<p>two')).text == "Hello\none\ntwo"


@pytest.mark.parametrize("name", ["nested", "CRLF"])
def test_every_alternative_changes_alike_and_links_and_attachments_stay(name):
    text = SEEN.replace("your free", f"your {CYRILLIC}")
    rewrite = rewritten(SAMPLES[name], "free", CYRILLIC)
    assert shown(rewrite)[:3] == [f"Your {CYRILLIC} prize", text, text]


def test_a_new_sentence_keeps_the_tags_of_the_old_one():
    rewrite = rewritten(html(HTML), "Claim your free prize today", "Take your free gift & go")
    assert '<p class="free">Take your <b>fr</b>ee gift&nbsp;&amp; go, dear' in rewrite


def test_a_character_beyond_the_charset_is_an_entity_in_html_and_utf_8_in_plain_text():
    assert "<b>fr</b>&#1077;e" in rewritten(html(HTML), "free", CYRILLIC)
    text = SEEN.replace("free", CYRILLIC, 1)
    assert shown(rewritten(SAMPLES["7bit"], "free", CYRILLIC)) == [f"Your {CYRILLIC} prize", text]
    both = mail(multipart("alternative", part(TEXT, charset="latin-1"), part(HTML, "html")))
    assert shown(rewritten(both, "Claim", "Cl\u200baim"))[1:] == [f"Cl\u200b{SEEN[2:]}"] * 2


@pytest.mark.parametrize(
    ("charset", "transfer", "new", "declared"),
    [
        ("us-ascii", "7bit", "fere", ("us-ascii", "7bit")),
        ("us-ascii", "7bit", "frée", ("utf-8", "8bit")),
        ("iso-8859-1", "8bit", "frée", ("iso-8859-1", "8bit")),
        ("iso-8859-1", "7bit", "frée", ("iso-8859-1", "8bit")),
        ("iso-8859-1", "quoted-printable", "fr’ee", ("utf-8", "quoted-printable")),
        ("gb2312", "base64", "fr\u200bee", ("utf-8", "base64")),
        ("utf-8", "base64", "fr\u200bee", ("utf-8", "base64")),
        ("utf-8", "8bit", "fr\0ee", None),
    ],
)
def test_the_declared_charset_and_encoding_change_only_if_needed(charset, transfer, new, declared):
    raw = mail(part(TEXT, charset=charset, transfer=transfer), "Hello")
    rewrite = rewritten(raw, "free", new)
    if declared:
        assert rewrite == mail(part(TEXT.replace("free", new, 1), "plain", *declared), "Hello")
    else:
        assert rewrite == raw


def test_quoted_printable_keeps_the_senders_own_escapes_and_breaks():
    body = part("", transfer="quoted-printable") + "Win=2E a fr=\nee prize=2E\nBye=\n now\n"
    rewrite = rewritten(mail(body, "Hello"), "prize", "príze")
    assert rewrite.endswith("\n\nWin=2E a fr=\nee pr=C3=ADze=2E\nBye=\n now\n")


def test_a_subject_keeps_its_charset_where_it_can():
    assert "Subject: =?koi8-r?" in (rewrite := rewritten(SAMPLES["KOI8"], "Приз", "Пирз"))
    assert shown(rewrite)[0] == "Пирз Вам"
    assert shown(rewritten(SAMPLES["KOI8"], "Приз", "Пр\u200bиз"))[0] == "Пр\u200bиз Вам"
    assert "Subject: Your fere prize\n" in rewritten(SAMPLES["7bit"], "free", "fere")


@pytest.mark.parametrize("new", ["x\nBcc: other@example.com", "x\n--mixed--\n", "=?utf-8?q?a?="])
def test_text_never_becomes_a_header_or_a_boundary(new):
    subject = shown(rewritten(SAMPLES["nested"], "free", new))[0]
    assert subject == "Your free prize" if "\n" in new else subject.startswith("Your =?")


def test_added_text_stays_outside_links_and_within_the_line_limit():
    message = Mail(raw := html("<a href=x>Buy now</a>"))
    edits = [Edit(at, at, "", "\nsee you " * 300) for at in (6, len(message.text))]
    rewrite = message.write(message.fitting(edits))
    assert "<a href=x>Buy now</a>" in rewrite
    assert rewrite.count("see") == 600
    assert_only_text_changed(raw, rewrite)
    assert 0 < rewritten(SAMPLES["full line"], "now", "n.o.w").count("n.o.w") < 66


def test_marks_become_markup_that_no_reader_sees():
    raw = html("<p>Claim a prize now</p>")
    for new, written in [
        (f"pri{marks.COMMENT}ze", "pri<!-- -->ze"),
        (f"pri{marks.TAG}ze", "pri<span></span>ze"),
        (f"{marks.ENTITY}prize", "&#112;rize"),
    ]:
        assert rewritten(raw, "prize", new, markup=True) == raw.replace("prize", written)


@pytest.mark.parametrize("transfer", ["base64", "quoted-printable"])
def test_another_transfer_encoding_shows_the_same(transfer):
    message, recode = Mail(raw := SAMPLES["KOI8"]), Edit(0, 0, "", marks.recoding(transfer))
    assert f"Encoding: {transfer}\n" in (rewrite := message.write(message.fitting([recode])))
    assert rewrite.isascii() and shown(rewrite) == shown(raw)
    assert not Mail(SAMPLES["no MIME"]).holds(recode)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_passage_stands_for_the_body(name):
    message = Mail(raw := SAMPLES[name])
    assert message.with_text(message.text) == raw
    assert_only_text_changed(raw, rewrite := message.with_text("tea at"))
    if message.has_body and name != "picture":
        assert Mail(rewrite).text[message.body_start :].split() == ["tea", "at"]


def test_long_texts_are_compared_a_window_at_a_time():
    old = " ".join(f"w{n}" for n in range(2 * WINDOW))
    new = old.replace("w77 ", "").replace("w7000 ", "a b ")
    edits = differences(old, new)
    assert apply_edits(old, edits) == new and sum(len(edit.old) for edit in edits) < 20


def test_deep_nesting_and_texts_that_are_no_bytes():
    assert Mail(mail("Content-Type: message/rfc822\n\n" * 2000 + "hi")).text == "Your free prize"
    with pytest.raises(InputError, match="Latin-1"):
        Mail("Subject: приз\n\n")
