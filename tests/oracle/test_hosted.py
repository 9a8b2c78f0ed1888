"""Hosted classifiers, Triton, Rspamd and templates for raw bodies, each against a mock."""

import email
import email.policy
import email.utils
import json
import math
import re
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from starlette.requests import Request
from starlette.responses import Response

from attacker.cli.oracles import probe_oracle
from attacker.core.errors import OracleError
from attacker.core.scoring import Goal
from attacker.oracle.probe import TEXTS
from attacker.oracle.settings import OracleSettings
from shared.errors import InputError
from tests.oracle.fakes import FakeOracle, batch_limit, numbered, reply, spam_scores, status
from tests.oracle.formats import write_tensor

TWO = ("ham", "spam")
HOSTILE = 'a "$text" ${HOME} $count \\1 &x=é\n😀'
CHAT = "/v1/chat/completions"


class Canned:
    """Gives every request the same answer, and keeps its headers and bytes."""

    def __init__(self, answer):
        self.answer, self.bodies, self.headers = answer, [], None

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.bodies.append(await request.body())
        self.headers = request.headers
        response = Response(self.answer) if isinstance(self.answer, str) else reply(self.answer)
        await response(scope, receive, send)


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def moderated(flagged, violence):
    return {
        "flagged": flagged,
        "categories": {"hate": False, "violence": flagged, "illicit": None},
        "category_scores": {"hate": 0.002, "violence": violence, "illicit": 0.0},
    }


@pytest.mark.parametrize(
    ("options", "goal", "holds"),
    [
        ({}, "flagged", [True, False, False]),
        ({"classes": ("fine", "toxic")}, "toxic", [True, False, False]),
        ({"threshold": 0.5}, "flagged", [False, True, False]),
        ({"scores": "independent"}, "violence", [True, False, False]),
        ({"scores": "independent"}, "hate", [False, False, False]),
        ({"scores": "independent", "class_thresholds": {"hate": 0.001}}, "hate", [True] * 3),
    ],
)
def test_moderations_go_by_their_flags(connect, options, goal, holds):
    fake = Canned({"results": [moderated(True, 0.3), moderated(False, 0.6), moderated(False, 0)]})
    answers = connect(fake, path="/v1/moderations", api_model="m", **options).score("abc")
    assert json.loads(fake.bodies[0]) == {"model": "m", "input": ["a", "b", "c"]}
    assert [Goal(goal).holds(answer.verdict) for answer in answers] == holds
    assert [Goal(goal).margin(answer.verdict) > 0 for answer in answers] == holds


def test_a_moderation_without_a_flag_is_an_error(connect):
    fake = Canned({"results": [moderated(None, 0.3), {}, moderated(True, 0.9)]})
    answers = connect(fake, format="moderations").score("abc")
    assert [answer.missing for answer in answers] == ["error", "error", None]


@pytest.mark.parametrize(("options", "flags"), [({}, "+-?"), ({"threshold": 0.5}, "-++")])
def test_a_moderation_may_flag_only_its_categories(connect, options, flags):
    results = [moderated(True, 0.3), moderated(False, 0.6), {"category_scores": {"hate": 0.9}}]
    for result in results:
        result.pop("flagged", None)
    answers = connect(Canned({"results": results}), format="moderations", **options).score("abc")
    labels = [{"+": "flagged", "-": "ok"}.get(flag) for flag in flags]
    assert [answer.verdict and answer.verdict.label for answer in answers] == labels


def completion(*tokens, content=None, **choice):
    """Each token is a string, or its rivals' probabilities with the chosen one first."""
    tokens = [{token: 1.0} if isinstance(token, str) else token for token in tokens]
    listed = [[{"token": t, "logprob": math.log(p)} for t, p in it.items()] for it in tokens]
    content = content or "".join(rivals[0]["token"] for rivals in listed)
    logprobs = {"content": [rivals[0] | {"top_logprobs": rivals} for rivals in listed]}
    return {"choices": [{"message": {"content": content}, "logprobs": logprobs, **choice}]}


NINE_TO_ONE = {"spam": 0.6, " Spam": 0.3, "ham": 0.1}
BOOLEANS = {"label_map": {"false": "ham", "true": "spam"}}
DIGITS = {"label_map": {"0": "ham", "1": "spam"}}
LETTERS = {"label_map": {"y": "ham", "n": "spam"}}
CHUNKS = [{"type": "thinking", "thinking": [{"text": "ham"}]}, {"type": "text", "text": "spam"}]
TOOL_CALL = {"content": None, "tool_calls": [{"function": {"arguments": '{"is": "spam"}'}}]}


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (completion(NINE_TO_ONE), {"classes": TWO}),
        (completion("\n", "**", NINE_TO_ONE, "**."), {"classes": TWO}),
        (completion({"Sp": 0.45, "Sorry": 0.4, "H": 0.05}, "am"), {"classes": TWO}),
        (completion("<think>", "ham", "?</think>", NINE_TO_ONE), {"classes": TWO}),
        (completion("Is it ", "ham", "? ", NINE_TO_ONE, content="spam"), {"classes": TWO}),
        (completion('{"is":', {'"spam': 0.9, '"ham': 0.1}, '"}'), {"classes": TWO}),
        (completion("ham", "?</think>", "ham</think>\n", NINE_TO_ONE), {"classes": TWO}),
        (completion("ham", NINE_TO_ONE, content=CHUNKS), {"classes": TWO}),
        (completion('{"spam":', {" true": 0.9, " false": 0.1}, "}"), BOOLEANS),
        (completion('{"p": 0.0, "violation": ', {"1": 0.9, "0": 0.1}, "}"), DIGITS),
        (completion('{"links": 0, "is": "', {"1": 0.9, "0": 0.1}, '"}'), DIGITS),
        (completion('{"of": {"links": 0}, "is": ', {"1": 0.9, "0": 0.1}, "}"), DIGITS),
        (completion('{"ham": [{"is": "', NINE_TO_ONE, '"}]}'), {"classes": TWO}),
        (completion('{"why": "a \\": \\"ham", "is": "', NINE_TO_ONE, '"}'), {"classes": TWO}),
        (completion('```json\n{"is": "', NINE_TO_ONE, '"}\n```\n'), {"classes": TWO}),
        (completion('<call>{"is": "', NINE_TO_ONE, '"}', message=TOOL_CALL), {"classes": TWO}),
        (completion({"n": 0.9, "y": 0.1}, "<|im_end|>", content="n"), LETTERS),
        (completion({"n": 0.9, "y": 0.1}, "<end_of_turn>", "[end]", content="n"), LETTERS),
        (completion("C", {"1": 0.9, "0": 0.1}), {"label_map": {"C0": "ham", "C1": "spam"}}),
        (
            completion("\n\n", {"unsafe": 0.9, "safe": 0.1}, "\n", "S", "1"),
            {"format": "llama-guard", "classes": TWO},
        ),
    ],
)
def test_a_chat_models_word_is_scored_at_the_token_that_decides(connect, answer, options):
    verdict = connect(Canned(answer), path=CHAT, **options).score(["a"])[0].verdict
    assert (verdict.label, verdict.exact) == ("spam", True)
    assert verdict.scores == pytest.approx({"ham": 0.1, "spam": 0.9})
    assert Goal("spam").margin(verdict) == pytest.approx(math.log(9))


@pytest.mark.parametrize(
    "answer",
    [
        completion(content="Ham."),
        completion({"ham": 0.9, "no": 0.01}),
        completion({"ham": 0.4, "spam": 0.3, "Spam": 0.3}),
    ],
)
def test_a_chat_models_word_is_the_verdict_whatever_its_scores(connect, answer):
    verdict = connect(Canned(answer), path=CHAT, classes=TWO).score(["a"])[0].verdict
    assert verdict.label == "ham"
    assert 0 < Goal("ham").margin(verdict) < math.inf


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (completion("I can't help with that."), "can't help"),
        (completion("not spam"), "not one of"),
        (completion("hamster"), "not one of"),
        (completion("ham\nspam"), "not one of"),
        (completion('{"a": "ham", "b": "spam"}'), "not one of"),
        (completion('{"is": "unsure", "of": ["ham"], "ham": null}'), "not one of"),
        (completion("ham</think>"), "not one of"),
        (completion("ham", finish_reason="error"), "failed"),
        (completion("<think>ham", finish_reason="length"), "max_tokens"),
        (completion("ham", finish_reason="content_filter"), "refused"),
        ({"choices": [{"message": {"content": None, "refusal": "No."}}]}, "refused: No."),
        ({"choices": [{"text": "ham"}]}, "not in the chat format"),
    ],
)
def test_a_refusal_or_an_unknown_word_is_an_error(connect, answer, cause):
    (got,) = connect(Canned(answer), path=CHAT, classes=TWO).score(["a"])
    assert got.missing == "error" and cause in got.detail


@pytest.mark.parametrize(
    ("name", "prompt", "messages"),
    [
        ("p.txt", "Spam? ${X}\n$text\nAnswer:", [("user", f"Spam? ${{X}}\n{HOSTILE}\nAnswer:")]),
        ("p.txt", "Say spam or ham.", [("system", "Say spam or ham."), ("user", HOSTILE)]),
        ("p.json", '{"messages": [{"role": "u", "content": "<$text>"}]}', [("u", f"<{HOSTILE}>")]),
    ],
)
def test_the_owners_prompt_is_sent_as_it_is(connect, file, name, prompt, messages):
    fake = Canned(completion("ham"))
    connect(fake, path=CHAT, classes=TWO, prompt=file(name, prompt)).score([HOSTILE])
    sent = json.loads(fake.bodies[0])
    assert [(it["role"], it["content"]) for it in sent["messages"]] == messages
    assert (sent["temperature"], sent["logprobs"]) == (0, True)


ASKING = {"messages": [{"role": "user", "content": "$text"}]}


def test_the_owners_cap_replaces_the_usual_one(connect, file):
    fake = Canned(completion("ham"))
    prompt = file("p.json", json.dumps(ASKING | {"max_completion_tokens": 900}))
    connect(fake, path=CHAT, classes=TWO, prompt=prompt).score(["a"])
    sent = json.loads(fake.bodies[0])
    assert sent["max_completion_tokens"] == 900 and "max_tokens" not in sent


@pytest.mark.parametrize(
    ("key", "most", "code", "error"),
    [
        ("logprobs", -1, 403, {"message": "You may not request logprobs from this model"}),
        ("top_logprobs", 5, 400, {"message": "'top_logprobs' must be 5 or less"}),
        ("max_tokens", -1, 400, {"message": "Use 'max_completion_tokens', not 'max_tokens'"}),
        ("temperature", -1, 400, {"message": "Unsupported value", "param": "temperature"}),
    ],
)
def test_the_remedy_for_a_refused_key_is_named_and_works(connect, file, key, most, code, error):
    fake = FakeOracle(
        lambda body: completion("ham"),
        always=lambda bodies: (
            reply({"error": error}, code) if bodies[0].get(key, -1) > most else None
        ),
        read=lambda body: [body],
        write=lambda results: results[0],
    )
    with pytest.raises(OracleError, match=f"dancin adds {key}") as raised:
        connect(fake, path=CHAT, classes=TWO).score("abcde")
    assert "--token-env" not in str(raised.value)
    remedy = json.loads("{" + re.search(r"request with ([^,)]+)", str(raised.value))[1] + "}")
    prompt = file("p.json", json.dumps(ASKING | remedy))
    assert connect(fake, path=CHAT, classes=TWO, prompt=prompt).score("a")[0].verdict.label == "ham"


def test_another_prompt_is_another_oracle(connect, file):
    fake = Canned(completion("ham"))
    for prompt in ("One.", "One.", "Two."):
        connect(fake, path=CHAT, classes=TWO, prompt=file("p.txt", prompt)).score(["a"])
    assert len(fake.bodies) == 2


def test_a_chat_model_needs_its_words_and_a_place_for_the_text(connect, file):
    with pytest.raises(InputError, match="--classes"):
        connect(path=CHAT)
    with pytest.raises(InputError, match=r"\$text"):
        connect(path=CHAT, classes=TWO, prompt=file("p.json", '{"messages": []}'))


def read_triton(body):
    (tensor,) = body["inputs"]
    if (tensor["name"], tensor["shape"]) != ("TEXT", [len(tensor["data"]), 1]):
        raise ValueError
    return tensor["data"]


def test_tritons_shape_is_found_and_its_batch_limit_learnt(connect, serve):
    refusal = status(400, {"error": "inference request batch-size must be <= 8 for 'm'"})
    fake = FakeOracle(always=batch_limit(8, refusal), read=read_triton, write=write_tensor)
    url = serve(fake) + "/v2/models/m/infer"
    assert probe_oracle(OracleSettings(url=url, classes=TWO), [], 30).settings.format == "triton"
    fake.batches.clear()
    answers = connect(fake, format="triton", classes=TWO).score(numbered(40))
    assert [answer.verdict.scores for answer in answers] == [*map(spam_scores, numbered(40))]
    assert [len(batch) for batch in fake.batches] == [32, 8, 8, 8, 8, 8]


def test_a_template_counts_its_texts(connect, file):
    config = """request.inputs = [{name = "TEXT", shape = ["$count", 1], data = "$texts"}]
        scores = 'scores'"""
    answers = connect(FakeOracle(read=read_triton), config=file("o.toml", config)).score("abc")
    assert all(answer.verdict for answer in answers)


def test_a_text_within_a_string_and_json_within_a_string(connect, file):
    fake = Canned({"output": json.dumps({"spam": True})})
    config = file("o.toml", 'request.q = "Rate: $text."\nlabels = "from_json(output).spam"')
    assert connect(fake, config=config, classes=TWO).score([HOSTILE])[0].verdict.label == "spam"
    assert json.loads(fake.bodies[0]) == {"q": f"Rate: {HOSTILE}."}
    (answer,) = connect(Canned({"output": "Sorry"}), config=config).score(["a"])
    assert "'Sorry' is not JSON" in answer.detail


@pytest.mark.parametrize(
    ("mail", "text", "sent"),
    [("text", HOSTILE, HOSTILE.encode()), ("raw", "\xe9\r\n", b"\xe9\r\n")],
)
def test_a_raw_body_and_a_plain_answer(connect, file, mail, text, sent):
    fake = Canned("0.75\n")
    config = 'body = "$text"\nheaders.X-Mode = "check"\nanswer = "text"\nscores = "to_number(@)"'
    (answer,) = connect(fake, config=file("o.toml", config), classes=TWO, mail=mail).score([text])
    assert (fake.bodies, fake.headers["x-mode"]) == ([sent], "check")
    assert answer.verdict.scores == {"spam": 0.75}


def test_the_manuals_recipe_for_azure_reads_the_specified_answer(connect, file, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/oracles.md").read_text()
    (recipe,) = [it for it in re.findall(r"(?s)```toml(.*?)```", manual) if "AZURE_KEY" in it]
    monkeypatch.setenv("AZURE_KEY", "a-test-key")
    ranks = [{"category": "Hate", "severity": 4}, {"category": "Violence", "severity": 3}]
    fake = Canned({"categoriesAnalysis": ranks})
    oracle = connect(fake, config=file("o.toml", recipe), scores="independent-logits", threshold=4)
    verdict = oracle.score(["a"])[0].verdict
    assert (Goal("Hate").holds(verdict), Goal("Violence").holds(verdict)) == (True, False)
    assert fake.headers["ocp-apim-subscription-key"] == "a-test-key"


def test_a_form(connect, file):
    fake = Canned({"spam": False})
    config = file("o.toml", 'form = {comment = "$text", kind = "post"}\nlabels = "spam"')
    assert connect(fake, config=config, classes=TWO).score([HOSTILE])[0].verdict.label == "ham"
    assert parse_qs(fake.bodies[0].decode()) == {"comment": [HOSTILE], "kind": ["post"]}


@pytest.mark.parametrize(
    ("answer", "options", "label"),
    [
        ({"action": "add header", "score": 7.5, "required_score": 15}, {}, "spam"),
        ({"action": "reject", "score": 0, "is_skipped": True}, {}, "spam"),
        ({"action": "no action", "score": 9}, {}, "ham"),
        ({"action": "greylist", "score": 5}, {}, "ham"),
        ({"action": "greylist", "score": 5}, {"label_map": {"greylist": "spam"}}, "spam"),
        ({"action": "greylist", "score": 5}, {"threshold": 5}, "spam"),
        ({"action": "no action", "score": 0, "is_skipped": True}, {}, None),
        ({"action": "soft reject", "score": 0}, {}, None),
        ({"action": "no action", "score": 1, "time_real": 7.2}, {}, "ham"),
        ({"action": "no action", "score": 1, "time_real": 8.002}, {}, None),
    ],
)
def test_rspamds_action_is_the_verdict(connect, answer, options, label):
    (got,) = connect(Canned(answer), path="/checkv2", **options).score(["a"])
    assert (got.verdict and got.verdict.label) == label


def test_rspamd_gets_a_mails_own_bytes_and_a_text_as_mail(connect):
    fake = Canned({"action": "reject", "score": 20, "thresholds": {"reject": 12, "greylist": 4}})
    raw = connect(fake, path="/checkv2", mail="raw")
    sent, unsendable = raw.score(["Subject: \xe9\r\n\r\n\xff", "😀"])
    assert Goal("spam").margin(sent.verdict) == 8
    assert (unsendable.missing, raw.spent) == ("error", 1)
    connect(fake, path="/checkv2").score([HOSTILE])
    assert fake.bodies[0] == b"Subject: \xe9\r\n\r\n\xff"
    wrapped = email.message_from_bytes(fake.bodies[1], policy=email.policy.default)
    assert wrapped.get_content().splitlines() == HOSTILE.splitlines()


OLD = "Thu, 22 Aug 2002 13:17:22 +0100"


@pytest.mark.parametrize(
    ("mail", "is_renewed"),
    [
        (f"Subject: a\r\n b\r\nDATE: {OLD} (BST)\r\n\r\nDate: {OLD}\r\n", True),
        (f"Date: {OLD}\n\nb", True),
        (f"X-Date: {OLD}\r\n\r\nDate: {OLD}\r\n", False),
        (f"Subject: a\n\nDate: {OLD}\n", False),
        *((f"Date: {OLD.replace(*it)}\n\n", False) for it in [("2002", "2999"), ("22 A", "52 A")]),
        ("Date: 22/08/02 1pm\n\nb", False),
    ],
)
def test_rspamd_gets_a_past_date_as_the_time_of_sending(connect, monkeypatch, mail, is_renewed):
    fake, now = Canned({"action": "reject", "score": 20}), "Sat, 02 Mar 2030 10:00:00 +0000"
    raw, wrapping = (connect(fake, path="/checkv2", mail=kind) for kind in ("raw", "text"))
    clock = SimpleNamespace(now=lambda zone: email.utils.parsedate_to_datetime(now))
    monkeypatch.setattr("attacker.oracle.formats.rspamd.datetime", clock)
    raw.score([mail])
    wrapping.score(["a"])
    assert fake.bodies[0].decode() == (mail.replace(OLD, now, 1) if is_renewed else mail)
    assert email.message_from_bytes(fake.bodies[1])["Date"] == now


def test_the_probes_own_texts_are_mail_for_a_mail_filter(serve):
    fake = FakeOracle()
    probe_oracle(OracleSettings(url=serve(fake), mail="raw"), [], 30)
    mails = [email.message_from_string(text, policy=email.policy.default) for text in fake.received]
    assert {mail.get_content().strip() for mail in mails} == set(TEXTS)
    assert all(mail["From"] and mail["Date"] and not mail.defects for mail in mails)
