import pytest

from shared.errors import InputError

TEXTS = [
    ("cp1252", "Only £5 today"),
    ("cp1252", "Copyright © 2025 · all rights kept"),
    ("cp1252", "Der Fluß heißt „Weiß“ und ist süß…"),
    ("cp1252", "Perché non è già qui? Più tardi"),
    ("cp1250", "Spotkajmy się jutro przy wejściu proszę o odpowiedź"),
    ("cp1251", "Поезд опаздывает на десять минут"),
    ("koi8-r", "Поезд опаздывает на десять минут"),
    ("cp1253", "Το τρένο αργεί δέκα λεπτά σήμερα"),
    ("cp1254", "Yarın kütüphanenin girişinde buluşalım"),
    ("cp932", "電車が十分ほど遅れています"),
    ("gbk", "火车晚点十分钟，请不要等我"),
    ("cp949", "기차가 십 분 늦습니다"),
    ("utf-32", "Поезд 🚆"),
]


@pytest.mark.parametrize(("encoding", "text"), TEXTS)
def test_an_encoding_is_detected_even_far_into_a_file(load, caplog, encoding, text):
    content = "text,label\n" + "see you at noon,ham\n" * 1000 + f"{text},spam\n"
    assert load("a.csv", content.encode(encoding))[-1] == (text, "spam")
    assert ("--encoding" in caplog.text) != encoding.startswith("utf")


def test_a_stray_byte_changes_no_other_character(load):
    assert load("a.txt", "Grüße aus Köln ".encode() + b"\xa35") == [("Grüße aus Köln £5", None)]
    assert load("a.txt", b"I\x92ll be \x81 late") == [("I’ll be \x81 late", None)]


def test_the_option_sets_the_encoding(load, caplog):
    assert load("a.txt", "déjà vu".encode("mac-roman"), encoding="mac-roman") == [("déjà vu", None)]
    assert load("a.txt", "déjà vu".encode("utf-8-sig"), encoding="utf-8") == [("déjà vu", None)]
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["klingon", "hex", "a\0b"])
def test_an_unknown_encoding_is_refused(load, encoding):
    with pytest.raises(InputError, match="is not known"):
        load("a.txt", "hello", encoding=encoding)
