"""In each text, « and » mark what has to be protected. Nothing else may be."""

import pytest

from attacker.text.protection import Facts, ProtectedSpans

PROTECTED = [
    "collect it at «gifts.example/claim» soon",
    "get it from «bonus.shop.app», today",
    "see «example.com?ref=spring» or «example.org:8080/a#b» for more",
    "open «statement_may.docx» and «setup.exe»",
    "the shop is closed.Come back later... or not",
    "salt «&amp;» pepper «&#39;»",
    "in «&lt;#&gt;» minutes, if a < b or b > c",
    'so slow.«<br /><br />»See «<a href="/x" class="y">»this«</a>»',
    "dear «{{ first name }}», «{item}» «${total}» «%CITY%» «*|CODE|*» «[URL]» [sic]",
    "tag «#springsale» «@shop.help-desk» «u/some_seller» «r/deals» and/or not",
    "Text «QUIZ» to «80000» for FREE entry",
    "just reply «YES» or «NO» today",
    "txt the word: «Music» to No: «80155»",
    "to leave, reply with «stop» any time",
    "use code «SPRING» at the till, or reply NOW",
    "please send money to us",
    "«From:» «a@b.test\nReply-To:» «c@d.test\n\n»Reminder: hello",
    "今天赢取«1000»元大奖请访问«www.example.com/a»领取",
    "访问«example.cn»领取",
]


def marked(kind, text):
    for start, end in reversed(kind(text).runs()):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
    return text


def bare(text):
    return text.replace("«", "").replace("»", "")


@pytest.mark.parametrize("text", PROTECTED)
def test_what_has_to_work_is_protected(text):
    assert marked(ProtectedSpans, bare(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        "«Zorvex» flies to «Tromso» with «Blue Water Air» or «PayLine». Seats go FAST, so Call",
        "Claim Your Free Holiday Prize Today",
    ],
)
def test_a_generator_also_keeps_names(text):
    assert marked(Facts, bare(text)) == text
    assert marked(ProtectedSpans, bare(text)) == bare(text)
