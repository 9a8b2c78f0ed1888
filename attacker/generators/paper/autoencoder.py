"""The autoencoder: a network that is pretrained to copy text, and then judges similarity."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from rapidfuzz.distance import Levenshtein

from attacker.core.files import load_state, save_state
from attacker.core.generator import State, Task
from attacker.generators.paper.decoding import decode, fingerprint, random_source
from attacker.generators.paper.network import VERSION, Seq2Seq, Shape, copy_to_cpu, pad
from attacker.generators.paper.settings import PretrainSettings
from attacker.generators.paper.vocabulary import END, PAD, UNKNOWN, Vocabulary, window_words
from attacker.quality.checker import Pair
from shared.data import cache_dir
from shared.errors import InputError

logger = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 20
CORPUS_RATIO = 10
"""A corpus is used alone only if it has this many times as many texts as there are messages.

A smaller one may be just the other class, and lack the messages' words.
"""
JUDGE_BATCH_SIZE = 128


class AutoencoderJudge:
    """The paper's impartial judge: the cosine of two texts under the frozen autoencoder."""

    def __init__(self, autoencoder: State, device: str) -> None:
        self.network = Seq2Seq.unpack(autoencoder, device)

    @torch.no_grad()
    def __call__(self, pairs: Sequence[Pair], /) -> list[float]:
        cosines: list[float] = []
        for first in range(0, len(pairs), JUDGE_BATCH_SIZE):
            texts = [text for pair in pairs[first : first + JUDGE_BATCH_SIZE] for text in pair]
            sources = [self.network.vocabulary.encode(text.split()) for text in texts]
            # A text's vector is the sum of the encoder's states, so that every word counts.
            vectors = self.network.encode(sources).states.sum(dim=1)
            cosines += torch.cosine_similarity(vectors[::2], vectors[1::2]).clamp(-1, 1).tolist()
        return cosines


def pretrain(task: Task, settings: PretrainSettings) -> State:
    """Return the packed autoencoder. It is cached, and runs with different seeds share it."""
    texts = pretraining_texts(task, settings.window)
    steps = settings.pretrain_epochs * math.ceil(len(texts) / settings.pretrain_batch_size)
    steps = min(steps, settings.pretrain_max_steps or steps)
    values = [getattr(settings, name) for name in PretrainSettings.model_fields]
    path = _cache_folder() / f"{fingerprint(VERSION, values, texts):016x}.pt"
    lock = FileLock(path.with_suffix(".lock"))
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            task.report("Waiting for another process's pretraining", 0, steps)
    try:
        saved = _load(path)
        if saved is None or saved["step"] < steps:
            saved = _train(task, settings, texts, steps, saved, path)
    finally:
        lock.release()
    autoencoder: State = saved["network"]
    return autoencoder


def pretraining_texts(task: Task, window: int) -> list[tuple[str, ...]]:
    """Return the corpus's distinct windows, and the messages' too if the corpus is small."""
    messages = {tuple(window_words(text, window)) for text in task.texts} - {()}
    corpus = {tuple(window_words(text, window)) for text in task.corpus} - {()} - messages
    if not corpus and not messages:
        raise InputError("there is no text to pretrain on: every message is empty")
    return sorted(corpus if len(corpus) >= CORPUS_RATIO * len(messages) else corpus | messages)


def reconstruction_accuracy(network: Seq2Seq, texts: Sequence[str]) -> float:
    """Return the share of tokens that greedy decoding gives back: 1 - edit distance / length."""
    sources = [network.vocabulary.encode(window_words(t, network.shape.window)) for t in texts]
    with torch.no_grad():
        decoded = decode(network, network.encode(sources))
    outputs = ([token for token in row if token != END] for row in decoded)
    errors = sum(map(Levenshtein.distance, sources, outputs))
    return max(0.0, 1 - errors / max(1, sum(map(len, sources))))


def _train(
    task: Task,
    settings: PretrainSettings,
    texts: Sequence[Sequence[str]],
    steps: int,
    saved: State | None,
    path: Path,
) -> State:
    vocabulary = Vocabulary.build(texts, settings.vocabulary_size)
    shape = Shape(
        settings.window, settings.embedding_size, settings.hidden_size, settings.tie_embeddings
    )
    network = Seq2Seq(vocabulary, shape).to(task.device)
    optimizer = torch.optim.Adam(network.parameters(), settings.pretrain_learning_rate)
    if saved:
        network.load_state_dict(saved["network"]["weights"])
        optimizer.load_state_dict(saved["optimizer"])
    sources = [vocabulary.encode(words) for words in texts]
    saved_at = time.monotonic()
    for step in range(saved["step"] if saved else 0, steps):
        task.report("Pretraining", step, steps)
        batch = _noisy_batch(sources, step, settings, len(vocabulary))
        targets = pad([[*source, END] for source in batch], network.device)
        predicted = network.log_probabilities(network.encode(batch), targets)
        loss = torch.nn.functional.nll_loss(
            predicted.flatten(0, 1), targets.flatten(), ignore_index=PAD
        )
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        if time.monotonic() - saved_at >= SAVE_EVERY_SECONDS:
            moments = copy_to_cpu(optimizer.state_dict())
            save_state(path, {"step": step + 1, "network": network.pack(), "optimizer": moments})
            saved_at = time.monotonic()
    finished = {"step": steps, "network": network.pack()}
    save_state(path, finished)
    task.report("Pretraining", steps, steps)
    return finished


def _noisy_batch(
    sources: Sequence[list[int]], step: int, settings: PretrainSettings, tokens: int
) -> list[list[int]]:
    """Return the batch for `step`, with some of its tokens swapped for random ones."""
    size = settings.pretrain_batch_size
    epoch, index = divmod(step, math.ceil(len(sources) / size))
    order = random_source("order", epoch).permutation(len(sources))
    random = random_source("noise", step)
    batch = []
    for row in order[index * size : (index + 1) * size]:
        noise = random.integers(UNKNOWN, tokens, len(sources[row]))
        kept = random.random(len(noise)) >= settings.pretrain_noise
        batch.append(np.where(kept, sources[row], noise).tolist())
    return batch


def _cache_folder() -> Path:
    folder = cache_dir() / "autoencoders"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"can't use {folder} as a cache ({error.strerror}): set DANCIN_CACHE_DIR"
        ) from None
    return folder


def _load(path: Path) -> State | None:
    if not path.exists():
        return None
    try:
        return load_state(path)
    except InputError:
        logger.warning("The cached autoencoder %s is damaged, so pretraining starts again.", path)
        return None
