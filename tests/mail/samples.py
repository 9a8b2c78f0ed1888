"""Model-written mails of every build, and a check of a rewrite that uses only `email`."""

import base64
import email
import email.policy
import html
import quopri
import re

from attacker.mail import Mail
from attacker.text.edits import Edit

HEAD = "From: Shop <shop@example.com>\nTo: you@example.org\nMessage-ID: <1@example.com>\n"
TEXT = "Claim your free prize today, dear winner.\nThe offer ends soon: http://example.com/free\n"
HTML = (
    "<html><head><title>free</title><style>p {color: red}</style></head><body>\n"
    '<p class="free">Claim your <b>fr</b>ee prize&nbsp;today, dear winner.</p><!-- free -->\n'
    '<p>The offer ends soon: <a href="http://example.com/free">http://example.com/free</a></p>\n'
    "</body></html>\n"
)
ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


def part(text, kind="plain", charset="utf-8", transfer="8bit", more=""):
    data = ENCODERS.get(transfer, bytes)(text.encode(charset))
    head = f"Content-Type: text/{kind}; charset={charset}{more}\n"
    return f"{head}Content-Transfer-Encoding: {transfer}\n\n{data.decode('latin-1')}"


def multipart(kind, *parts):
    inner = "".join(f"--{kind}\n{each}\n" for each in parts)
    return f'Content-Type: multipart/{kind}; boundary="{kind}"\n\nPreamble\n{inner}--{kind}--\n'


def mail(body, subject="Your free prize"):
    return f"{HEAD}Subject: {subject}\nMIME-Version: 1.0\n{body}"


ATTACHMENT = "Content-Type: text/plain\nContent-Disposition: attachment; filename=a.txt\n\nfree\n"
BOTH = multipart(
    "alternative", part(TEXT, transfer="quoted-printable"), part(HTML, "html", transfer="base64")
)
DELSP = "; format=flowed; delsp=yes"
RUSSIAN = "Заберите свой бесплатный приз сегодня.\n" * 3
JAPANESE = "今すぐ無料の賞品を受け取ってください。\nお早めにどうぞ free prize\n"
SAMPLES = {
    "7bit": mail(part(TEXT, charset="us-ascii", transfer="7bit")),
    "no MIME": f"From a@example.com Mon Jan  5 09:00:00 2026\n{HEAD}Subject: Free prize\n\n{TEXT}",
    "CRLF": mail(multipart("mixed", BOTH, ATTACHMENT)).replace("\n", "\r\n"),
    "nested": mail(multipart("mixed", BOTH, part("Sent by the shop list\n"), ATTACHMENT)),
    "HTML": mail(part(HTML, "html", "us-ascii", "7bit")),
    "long lines": mail(part("très bien gratuit " * 80, "plain", "latin-1", "quoted-printable")),
    "full line": mail(part("free prize now " * 66 + "\n", charset="us-ascii", transfer="7bit")),
    "KOI8": mail(part(RUSSIAN, charset="koi8-r"), "=?koi8-r?B?8NLJ2iD3wc0=?="),
    "JIS": mail(part(JAPANESE, "plain", "iso-2022-jp", "7bit"), "=?utf-8?B?54Sh5paZ?= prize"),
    "UTF-16": mail(part(TEXT, charset="utf-16", transfer="base64")),
    "flowed": mail(part("Claim your \nfree prize \ntoday.\n\nBye\n", more="; format=flowed")),
    "delsp": mail(part("Claim your fr \nee  \nprize.\n> Now  \n> go\n", more=DELSP)),
    "forwarded": mail(multipart("mixed", f"Content-Type: message/rfc822\n\n{mail(part(TEXT))}")),
    "folded subject": mail(part(TEXT), "Your free prize\n\tis waiting " + "for you " * 20),
    "no subject": HEAD + part(TEXT),
    "no body": f"{HEAD}Subject: Your free prize",
    "picture": mail(part("<body><a href=x><img src=y></a></body>", "html")),
    "no closing boundary": mail(BOTH.replace("--alternative--\n", "")),
    "wrong boundary": mail(BOTH.replace('boundary="alternative"', 'boundary="other"')),
    "wrong charset": mail(part(TEXT).replace("free", "fr\xe9e"), "Caf\xe9 prize"),
    "unknown charset": mail(part(TEXT).replace("utf-8", "default")),
    "ASCII alternatives": mail(
        multipart("alternative", f"\n{TEXT}", part(HTML, "html", "us-ascii", "7bit"))
    ).replace("\n", "\r\n"),
    "unescaped": mail(part("x", transfer="quoted-printable") + "=free a=zebra b=\nold end=\n"),
}

_TAG = re.compile(r"(?s)<!--.*?-->|<[a-zA-Z/][^<>]*>")


def edits_of(message: Mail, old, new):
    """`old` replaced wherever it stands as a word, but for links."""
    found = re.finditer(rf"(?<![/\w]){re.escape(old)}(?!\w)", message.text)
    return tuple(Edit(*match.span(), old, new) for match in found)


def parse(raw):
    return email.message_from_bytes(raw.encode("latin-1"), policy=email.policy.compat32)


def html_text(source):
    source = re.sub(r"(?s)<head>.*</head>", "", source).replace("<p", " <p")
    return html.unescape(_TAG.sub("", source))


def shown(raw):
    """The subject, and the words of each text part that is no attachment."""
    message = email.message_from_bytes(raw.encode("latin-1"), policy=email.policy.default)
    texts = [
        (html_text if each.get_content_subtype() == "html" else str)(each.get_content())
        for each in message.walk()
        if each.get_content_maintype() == "text" and not each.is_attachment()
    ]
    return [str(message["subject"]), *(" ".join(text.split()) for text in texts)]


def assert_only_text_changed(original, rewrite, *, markup=False):
    free = {"subject", "content-transfer-encoding"} if markup else {"subject"}
    before, after = parse(original), parse(rewrite)
    pairs = [*zip(before.walk(), after.walk(), strict=True)]
    outgrown = [new for old, new in pairs if _is_outgrown(old, new)]
    for old, new in pairs:
        may = free | _needed_headers(old, new, outgrown)
        kept = [[h for h in each.raw_items() if h[0].lower() not in may] for each in (old, new)]
        assert kept[0] == kept[1]
        assert (old.preamble, old.epilogue) == (new.preamble, new.epilogue)
        if not old.is_multipart() and old._payload != new._payload:
            assert old.get_content_maintype() in ("text", "multipart")
            assert old.get_content_disposition() != "attachment"
            _assert_valid(old, new, markup)
        assert {*map(type, new.defects)} <= {*map(type, old.defects)}
    assert _longest(rewrite) <= 998 or _longest(original) > 998
    assert rewrite.isascii() or not original.isascii() or "8bit" in original.lower() or outgrown
    if "\n" not in original.replace("\r\n", ""):
        assert "\n" not in rewrite.replace("\r\n", "")


def _transfer(message):
    return message.get("content-transfer-encoding", "7bit").strip().lower()


def _is_outgrown(old, new):
    """Whether a plain part has new characters that its old charset or encoding can't carry."""
    if old.get_content_type() != "text/plain" or old._payload == new._payload:
        return False
    data = new.get_payload(decode=True)
    if old.get_content_charset() == new.get_content_charset():
        return (
            _transfer(old) not in (*ENCODERS, "binary")
            and _transfer(old) != _transfer(new)
            and not data.isascii()
        )
    assert new.get_content_charset() == "utf-8"
    text, charset = data.decode(), old.get_content_charset("ascii")
    charset = charset if _decodes(b"mail", charset) else "ascii"
    assert text.encode(charset, "replace").decode(charset) != text
    return True


def _needed_headers(old, new, outgrown):
    """The headers that may differ in an outgrown part, or in a part around one."""
    if not (inside := [each for each in new.walk() if any(each is part for part in outgrown)]):
        return set()
    needed = set() if "mime-version" in old else {"mime-version"}
    if new.is_multipart():
        widens = any(_transfer(each) == "8bit" for each in inside) and _transfer(new) == "8bit"
        return needed | ({"content-transfer-encoding"} if widens else set())
    others = [
        [p for p in each.get_params([("text/plain", "")]) if p[0] not in ("charset", "")]
        for each in (old, new)
    ]
    assert others[0] == others[1]
    return needed | {"content-type", "content-transfer-encoding"}


def _assert_valid(old, new, markup):
    data = [each.get_payload(decode=True) for each in (old, new)]
    transfer = _transfer(new)
    if transfer in ENCODERS:
        added = set(new._payload.splitlines()) - set(old._payload.splitlines())
        assert max(map(len, added), default=0) <= 76
    if transfer not in ("8bit", "binary"):
        assert new._payload.isascii() or not old._payload.isascii()
    charsets = [each.get_content_charset("ascii") for each in (old, new)]
    assert _decodes(data[1], charsets[1]) or not _decodes(data[0], charsets[0]) or old.defects
    if old.get_content_subtype() == "html" and not markup:
        tags = [_TAG.findall(each.decode("latin-1")) for each in data]
        assert tags[0] == tags[1]


def _decodes(data, charset):
    try:
        data.decode(charset)
    except (UnicodeError, LookupError):
        return False
    return True


def _longest(raw):
    return max(len(line.rstrip("\r")) for line in raw.split("\n"))
