"""Fits the detector's network with PyTorch. soundpost.detection.kernels runs the same layers without it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from soundpost.detection.inputs import NEEDS_BURSTS, NEEDS_SITE
from soundpost.detection.network import PREFIX, VERSION, Weights
from soundpost.detection.records import LAYERS
from tools.network.describe import INPUT_STEP, Example

STREAMS, CHUNK_S = 32, 30
WITHOUT_SITE, WITHOUT_BURSTS = 0.35, 0.08
"""The shares of streams that are heard with no model, and as rows of feature version 1."""


def _layers() -> Any:
    layers = {name: nn.Linear(*shape) for name, shape in LAYERS.items()}
    return nn.ModuleDict(layers | {"gates": nn.LSTM(layers["second"].out_features, layers["out"].in_features)})


def _forward(layers: Any, bands: Any, whole: Any, state: Any) -> tuple[Any, Any]:
    """Inputs (seconds, streams, ...) give log-odds (seconds, streams, 2), and the next state."""
    h = layers["pair"](bands.view(-1, layers["pair"].in_features)).relu_()
    h = layers["quad"](h.view(-1, layers["quad"].in_features)).relu_().view(*whole.shape[:2], 8, -1)
    h = layers["second"](torch.cat([h.amax(-2), h.mean(-2), whole], -1)).relu_()
    h, state = layers["gates"](h, state)
    return layers["out"](h), tuple(part.detach() for part in state)


def weights_of(layers: Any) -> Weights:
    """As the sensor takes them."""
    lstm, weights = layers["gates"], {f"{PREFIX}version": np.float32([VERSION])}
    gates = torch.cat([lstm.weight_ih_l0, lstm.weight_hh_l0], 1), lstm.bias_ih_l0 + lstm.bias_hh_l0
    for name in LAYERS:
        weight, bias = gates if name == "gates" else (layers[name].weight, layers[name].bias)
        weights[f"{PREFIX}{name}"] = weight.detach().numpy().T.copy()
        weights[f"{PREFIX}{name}_bias"] = bias.detach().numpy()
    return weights


def _lagged(marks: Any) -> Any:
    """The second output at second t is the verdict on second t - 1."""
    return torch.stack([marks, nn.functional.pad(marks, (0, 0, 1, 0))[:-1]], -1).float()


def fit(examples: Sequence[Example], *, epochs: int, rate: float, start: Any = None) -> Any:
    """Gives the layers, which can be the `start` of another round. `rate` is the highest learning rate."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    visits = [tuple(map(torch.from_numpy, example)) for example in examples]
    needs_site, needs_bursts, layers = torch.tensor(NEEDS_SITE), torch.tensor(NEEDS_BURSTS), _layers()
    if start:
        layers.load_state_dict(start.state_dict())
    split = 16 * layers["pair"].in_features  # The inputs of the pairs of bands come first.

    batches, chunks = len(visits) // STREAMS, range(0, len(visits[0][0]), CHUNK_S)
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.06, fused=True)
    steps = epochs * batches * len(chunks)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.08)
    for epoch in range(epochs):
        losses = []
        for batch in torch.randperm(len(visits))[: batches * STREAMS].view(batches, STREAMS).tolist():
            inputs, truth, weights = zip(*(visits[n] for n in batch), strict=True)
            no_site = (torch.rand(STREAMS) < WITHOUT_SITE) | ~torch.stack([x[0, needs_site].any() for x in inputs])
            keep = ~(needs_site & no_site[:, None]) & ~(needs_bursts & (torch.rand(STREAMS, 1) < WITHOUT_BURSTS))
            gain = keep * (1 + 0.1 * torch.randn(STREAMS, 1)) * INPUT_STEP
            foreground = _lagged(torch.stack(truth, 1))
            weight = _lagged(torch.stack([both[int(n)] for both, n in zip(weights, no_site, strict=True)], 1))
            weight[..., 0] /= 3  # The first verdict counts only where the audio stops.
            state = None
            for first in chunks:
                part = slice(first, first + CHUNK_S)
                x = torch.stack([stream[part] for stream in inputs], 1)
                bands, whole = x[..., :split].float().mul_(gain[:, :split]), x[..., split:] * gain[:, split:]
                log_odds, state = _forward(layers, bands, whole, state)
                loss = nn.functional.binary_cross_entropy_with_logits(log_odds, foreground[part], weight[part])
                optimiser.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(layers.parameters(), 0.5, foreach=True)
                optimiser.step()
                schedule.step()
                losses.append(loss.item())
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}", flush=True)
    return layers
