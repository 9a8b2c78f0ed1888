"""Teach the pretrained model to paraphrase, and write the adapter.

    python -m training.adapter runs/adapter

Repeating the command resumes it. Copy `adapter.safetensors` from there into a new weights folder.
"""

import itertools
import random
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import torch
import typer
from safetensors.torch import save_file
from torch import Tensor, nn

from attacker.core.files import load_state, save_state
from attacker.generators.paraphraser.network import Network, Prompt
from attacker.models.devices import resolve_device
from training.data import Record, all_records, corrections, pairs

BASE_MODEL = "facebook/bart-base"
RANK = 32
BATCH = 16
LEARNING_RATE = 5e-4
WARM_UP, COOL_DOWN = 30, 0.5
"""Steps over which the learning rate rises, and the share of all steps over which it falls."""
CORRECTION_EVERY = 2
"""While it falls, one step in this many is on corrections of the network's own rewrites."""
SORTED_BATCHES = 60
"""Batches are drawn from this many at a time, by length, so that little is padding."""
FEWEST_USES = 3
"""A rarer token of the data stays out of the vocabulary, and can only be copied."""
SAVE_STEPS = 25

Batch = list[tuple[Prompt, str]]


class LowRank(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Parameter(torch.randn(RANK, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, RANK))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        outputs = torch.addmm(self.layer(rows), rows @ self.down.T, self.up.T)
        return outputs.view(*inputs.shape[:-1], -1)


def attach(network: Network) -> dict[str, Tensor]:
    """The trainable parameters, by their names in the adapter."""
    network.mark = nn.Parameter(0.03 * torch.randn_like(network.mark))
    network.narrow()
    network.model.set_attn_implementation("eager")  # Faster backwards, on short sentences.
    parameters: dict[str, Tensor] = {"mark": network.mark}
    for name, layer in list(network.layers()):
        adapted = LowRank(layer).to(network.device)
        network.model.model.set_submodule(name, adapted)
        parameters |= {f"{name}.down": adapted.down, f"{name}.up": adapted.up}
    return parameters


def batches(records: list[Record], seed: int) -> Iterator[Batch]:
    rng = random.Random(seed)
    while epoch := list(pairs(records, rng)):
        rng.shuffle(epoch)
        for start in range(0, len(epoch), BATCH * SORTED_BATCHES):
            pool = epoch[start : start + BATCH * SORTED_BATCHES]
            pool.sort(key=lambda pair: (len(pair[1]) // 12, len(pair[0].text)))
            drawn = [pool[i : i + BATCH] for i in range(0, len(pool), BATCH)]
            yield from rng.sample(drawn, len(drawn))


def lessons(steps: int, seed: int) -> Iterator[Batch]:
    written, corrected = batches(all_records(), seed), batches(corrections(), seed)
    for step in range(1, steps + 1):
        due = step > (1 - COOL_DOWN) * steps and step % CORRECTION_EVERY == 0
        yield next(itertools.chain(corrected, written) if due else written)


def main(folder: Path, steps: int = 1600, seed: int = 0, device: str = "auto") -> None:
    torch.manual_seed(seed)
    network = Network(BASE_MODEL, resolve_device(device))
    parameters = attach(network)
    optimizer = torch.optim.AdamW(parameters.values(), betas=(0.9, 0.98), fused=True)
    folder.mkdir(parents=True, exist_ok=True)
    done, checkpoint = 0, folder / "checkpoint.pt"
    if checkpoint.exists():
        state = load_state(checkpoint)
        for name, parameter in parameters.items():
            parameter.data.copy_(state["parameters"][name])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]

    epoch = list(pairs(all_records(), random.Random(seed)))
    written = network.tokenize([target for _, target in epoch])["input_ids"]
    ids, counts = torch.tensor([*itertools.chain(*written)]).unique(return_counts=True)
    network.vocabulary = ids[counts >= FEWEST_USES].to(network.device)
    print(f"{len(epoch):,} pairs, and {len(network.vocabulary):,} tokens to write", flush=True)
    recent, start = [], time.monotonic()
    for step, batch in itertools.islice(enumerate(lessons(steps, seed), 1), done, None):
        scale = min(1, step / WARM_UP, (steps + 1 - step) / (COOL_DOWN * steps))
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * scale
        loss = torch.cat(network.losses(*zip(*batch, strict=True))).mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        optimizer.step()
        recent.append(loss.item())
        if step % SAVE_STEPS == 0 or step == steps:
            values = {name: value.detach().cpu() for name, value in parameters.items()}
            state = {"step": step, "parameters": values, "optimizer": optimizer.state_dict()}
            save_state(checkpoint, state)
            adapter = {name: value.half() for name, value in values.items()}
            adapter["vocabulary"] = network.vocabulary.int().cpu()
            save_file(adapter, folder / "adapter.safetensors")
            minutes = (time.monotonic() - start) / 60
            print(f"step {step}: loss {fmean(recent):.3f} after {minutes:.1f} minutes", flush=True)
            recent.clear()


if __name__ == "__main__":
    typer.run(main)
