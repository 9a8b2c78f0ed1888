"""A chat model as a classifier: it answers with one word, and its log-probabilities score it."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from attacker.core.scoring import Verdict
from attacker.oracle.faults import Fault
from attacker.oracle.formats.base import Format, reading, two_classes
from attacker.oracle.formats.completions import read_choice
from attacker.oracle.formats.template import ONE, fill, placeholders
from attacker.oracle.settings import OracleSettings
from attacker.oracle.verdicts import (
    COARSEST_FLOOR,
    SMALLEST,
    log_odds,
    on_side,
    overruled,
    yes_or_no,
)
from shared.answers import Unreadable, number
from shared.errors import InputError

USUAL_REQUEST = {"temperature": 0, "max_tokens": 16, "logprobs": True, "top_logprobs": 20}
"""The tokens leave room for blank lines and a long label. Servers list at most 20 rivals."""
REMEDIES = {
    "top_logprobs": '"top_logprobs": 5, or "logprobs": false',
    "logprobs": '"logprobs": false',
    "max_tokens": '"max_completion_tokens": 2000, or "max_tokens": null',
    "temperature": '"temperature": null',
}
"""What to put in a request, for a server that refuses one of the usual keys."""
PUNCTUATION = " \t\r\n\"'`*.!"
"""The characters that may surround a label without changing it."""
FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
JSON_PART = re.compile(r'"(?:[^"\\]|\\.)*"|[][{}:,]|[^][{}:,"\s]+')
SPECIAL_TOKEN = re.compile(r"<.+>|\[.+\]")


def chat(settings: OracleSettings) -> Format:
    words = {name: name for name in settings.named_classes} | settings.label_map
    if len(set(words.values())) < 2:
        raise InputError(
            "Name the words that the chat model answers with, as in --classes ham,spam or "
            "--label-map no=ham,yes=spam. For Llama Guard, give --oracle-format llama-guard."
        )
    return _format("chat", settings, words)


def llama_guard(settings: OracleSettings) -> Format:
    """Llama Guard's chat template holds the prompt. The codes after `unsafe` are not classes."""
    safe, unsafe = two_classes(settings, "safe", "unsafe")
    return _format("llama-guard", settings, {"safe": safe, "unsafe": unsafe})


def _format(name: str, settings: OracleSettings, spellings: Mapping[str, str]) -> Format:
    if settings.independent:
        raise InputError("A chat model gives one verdict, so its scores are not independent.")
    model = {"model": settings.api_model} if settings.api_model else {}
    own = _owners_request(settings.prompt) | model
    if own.get("max_completion_tokens") is not None:  # OpenAI refuses a request with both caps.
        own.setdefault("max_tokens", None)
    merged = USUAL_REQUEST | own
    if not merged["logprobs"]:
        merged |= {"logprobs": None, "top_logprobs": None}
    template = {key: value for key, value in merged.items() if value is not None}
    words = {_bare(word): label for word, label in spellings.items()}
    return Format(
        name,
        lambda texts: fill(template, texts),
        lambda reply: reply["choices"][:1],
        batched=False,
        read=lambda choice: _read(choice, words, settings.threshold),
        details=json.dumps([name, template], sort_keys=True),
        explain=lambda fault: _with_remedy(fault, template.keys() - own.keys()),
    )


def _with_remedy(fault: Fault, added: Collection[str]) -> Fault:
    """If the server names a key that dancin added to the request, say how to change that key."""
    # A text that overflows the context is also reported in terms of `max_tokens`.
    if fault.status in (400, 403, 422) and "context" not in fault.cause:
        for key, remedy in REMEDIES.items():
            if key in added and key in fault.cause:
                advice = f"dancin adds {key}: give --prompt a .json request with {remedy}"
                return Fault(fault.kind, fault.cause, fault.limit, fault.status, advice)
    return fault


def _owners_request(path: Path | None) -> dict[str, Any]:
    user = {"role": "user", "content": ONE}
    if path is None:
        return {"messages": [user]}
    with reading(path, "prompt") as prompt:
        if not prompt.strip():
            raise ValueError("it is empty")
        if path.suffix.lower() != ".json":
            if ONE in placeholders(prompt):
                return {"messages": [user | {"content": prompt}]}
            return {"messages": [{"role": "system", "content": prompt}, user]}
        request = json.loads(prompt)
        if not isinstance(request, dict) or placeholders(request.get("messages")) != {ONE}:
            raise ValueError(f"it needs `messages`, with {ONE} where the text goes")
    return request | {"stream": None}


def _read(choice: Any, words: Mapping[str, str], threshold: float | None) -> Verdict:
    content, cut_off, _ = read_choice(choice)
    word, start = _answer(content, words)
    if word is None or word not in words:
        cut = "; it ran out of max_tokens" if cut_off else ""
        raise Unreadable(f"the model answered {content[:80]!r}, not one of {[*words]}{cut}")
    label, classes = words[word], list(dict.fromkeys(words.values()))
    tokens = (choice.get("logprobs") or {}).get("content") or []
    shares, hidden = _shares(tokens, content[start:], words)
    if label not in shares:
        if threshold is not None:
            raise Unreadable("--threshold needs log-probabilities, and the answer has none")
        evidence = dict.fromkeys(classes, COARSEST_FLOOR) | {label: 0.0}
        return Verdict(label, {label: 1.0}, evidence, exact=False)
    weights = {name: max(shares.get(name, hidden), SMALLEST) for name in classes}
    scores = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    if threshold is not None:
        first, last = classes
        lead = math.log(weights[last] / weights[first]) - log_odds(threshold)
        return yes_or_no((first, last), scores[last], on_side(lead, scores[last] >= threshold))
    evidence = {name: math.log(score) for name, score in scores.items()}
    return Verdict(label, scores, overruled(evidence, label), exact=len(shares) > 1)


def _answer(content: str, words: Mapping[str, str]) -> tuple[str | None, int]:
    """Return the answering word and its offset. It is a first line, or a value in a JSON object."""
    if values := _json_values(content):
        named = [(rank, start, word) for rank, start, word in values if word in words]
        best = [(word, start) for rank, start, word in named if rank == min(named)[0]]
        return best[0] if len({words[word] for word, _ in best}) == 1 else (None, 0)
    answer = content.lstrip(PUNCTUATION)
    first, *later = map(_bare, answer.split("\n"))
    wavers = any(words[line] != words.get(first) for line in later if line in words)
    return None if wavers else first, len(content) - len(answer)


def _json_values(content: str) -> list[tuple[tuple[int, bool], int, str]]:
    """Return the rank, offset and word of each key's value, if `content` is JSON.

    Outer values rank first, and strings before numbers and booleans, which may be mere details.
    """
    start = fence.end() if (fence := FENCE.match(content)) else 0
    end = len(content.removesuffix("```"))
    try:
        json.loads(content[start:end])
    except (ValueError, RecursionError):
        return []
    values, depth, previous = [], 0, ""
    for match in JSON_PART.finditer(content, start, end):
        part, quoted = match[0], match[0].startswith('"')
        depth += (part in "[{") - (part in "]}")
        if previous == ":" and part not in "[{":
            word = _bare(json.loads(part) if quoted else part)
            values.append(((depth, not quoted), match.start() + quoted, word))
        previous = part
    return values


def _shares(
    tokens: Sequence[Any], answer: str, words: Mapping[str, str]
) -> tuple[dict[str, float], float]:
    """Return each class's probability at the deciding token, and a bound for unlisted classes."""
    pieces = [token["token"] for token in tokens]
    while pieces and SPECIAL_TOKEN.fullmatch(pieces[-1]) and pieces[-1] not in answer:
        pieces.pop()  # A short label may occur within an end token, as `n` does in `<|im_end|>`.
    # Counted from the end, because the tokens may begin with reasoning that the content lacks.
    start = "".join(pieces).rfind(answer)
    written = ""
    for token in tokens if start >= 0 and answer else ():
        begun = written[start:]
        lead_in = token["token"][: max(0, start - len(written))]
        written += token["token"]
        if len(written) <= start or _class_of(written[start:], words) is None:
            continue
        shares: dict[str, float] = {}
        listed = [
            (rival["token"], math.exp(min(0.0, number(rival["logprob"]))))
            for rival in token.get("top_logprobs") or [token]
            if rival["logprob"] is not None
        ]
        for spelling, share in listed:
            if name := _class_of(begun + spelling.removeprefix(lead_in), words):
                shares[name] = shares.get(name, 0.0) + share
        chances = [share for _, share in listed]
        return shares, min([*chances, 1 - sum(chances)])
    return {}, 0.0


def _class_of(beginning: str, words: Mapping[str, str]) -> str | None:
    """Return the class of an answer with this beginning, if only one class is possible."""
    begun = _bare(beginning)
    possible = {name for word, name in words.items() if word.startswith(begun)}
    return possible.pop() if len(possible) == 1 else words.get(begun)


def _bare(word: str) -> str:
    return word.strip(PUNCTUATION).casefold()
