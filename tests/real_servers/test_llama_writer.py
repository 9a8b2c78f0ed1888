"""`--writer` against a real llama.cpp server. Its model is too small to write anything useful."""

import pytest

from attacker.generators.paraphraser.dialogue import Dialogue
from attacker.generators.paraphraser.settings import WriterSettings
from attacker.generators.paraphraser.writer import Writer
from attacker.text.form import Form
from attacker.text.sentences import Sentence
from shared.errors import InputError
from tests.real_servers.llama import CONTEXT_TOKENS
from tests.real_servers.llama import llama as llama

pytestmark = pytest.mark.servers


def test_a_real_server_answers_a_first_try_and_a_second(llama):
    writer = Writer(WriterSettings(url=llama, model="small", max_calls=3))
    writer.try_out("a command")
    dialogue = Dialogue(Sentence.whole("Win a free trip for 2"), Form(), {"free": 2, "hello": -1})
    (reply,) = writer.reply([dialogue.chat])
    assert reply
    dialogue.read(reply)
    dialogue.report(None, 9.0, 4.0)
    assert [each["role"] for each in dialogue.chat] == ["system", "user", "assistant", "user"]
    assert writer.reply([dialogue.chat])[0]
    assert writer.reply([dialogue.chat]) == [None]


def test_a_prompt_that_is_too_long_spoils_no_other(llama, caplog):
    writer = Writer(WriterSettings(url=llama, model="small", reasoning_effort="none"))
    texts = "a long message " * CONTEXT_TOKENS, "Say hello."
    refused, answered = writer.reply([[{"role": "user", "content": text}] for text in texts])
    assert refused is None and answered
    assert "context size" in caplog.text


def test_a_cap_that_is_too_low_fails_the_trial(llama):
    with pytest.raises(InputError, match="--writer-tokens"):
        Writer(WriterSettings(url=llama, model="small", max_tokens=2)).try_out("a command")
