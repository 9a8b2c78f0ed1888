"""`--writer` against a real llama.cpp server. Its model is too small to write anything useful."""

import pytest

from attacker.generators.paraphraser.settings import WriterSettings
from attacker.generators.paraphraser.writer import Dialogue, Writer
from attacker.text.form import Form
from attacker.text.sentences import Sentence
from tests.real_servers.llama import llama as llama

pytestmark = pytest.mark.servers


def test_a_real_server_answers_a_first_try_and_a_second(llama):
    writer = Writer(WriterSettings(url=llama, model="small", max_calls=2))
    dialogue = Dialogue(Sentence.whole("Win a free trip for 2"), Form(), {"free": 2, "hello": -1})
    (reply,) = writer.reply([dialogue.chat])
    assert reply
    dialogue.read(reply)
    dialogue.report(None, 9.0, 4.0)
    assert [each["role"] for each in dialogue.chat] == ["system", "user", "assistant", "user"]
    assert writer.reply([dialogue.chat])[0]
    assert writer.reply([dialogue.chat]) == [None]
