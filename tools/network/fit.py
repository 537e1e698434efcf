"""Trains the detector's network on described places: python tools/network/fit.py DATA... WEIGHTS. Needs PyTorch."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from torch import nn

NAMES = "pair", "quad", "second", "gates", "out"
STREAMS, CHUNK_S = 32, 30
WITHOUT_SITE, WITHOUT_BURSTS = 0.35, 0.08
"""The shares of streams that are heard with no model, and as rows of feature version 1."""


def _layers(shapes: list[list[int]]) -> Any:
    layers = {name: nn.Linear(*shape) for name, shape in zip(NAMES, shapes, strict=True)}
    return nn.ModuleDict(layers | {"gates": nn.LSTM(layers["second"].out_features, layers["out"].in_features)})


def _forward(layers: Any, bands: Any, whole: Any, state: Any) -> tuple[Any, Any]:
    """Inputs (seconds, streams, ...) give log-odds (seconds, streams, 2), and the next state."""
    h = layers["pair"](bands.view(-1, layers["pair"].in_features)).relu_()
    h = layers["quad"](h.view(-1, layers["quad"].in_features)).relu_().view(*whole.shape[:2], 8, -1)
    h = layers["second"](torch.cat([h.amax(-2), h.mean(-2), whole], -1)).relu_()
    h, state = layers["gates"](h, state)
    return layers["out"](h), tuple(part.detach() for part in state)


def _export(layers: Any, version: int) -> dict[str, Any]:
    lstm, weights = layers["gates"], {"detector.version": np.float32([version])}
    gates = torch.cat([lstm.weight_ih_l0, lstm.weight_hh_l0], 1), lstm.bias_ih_l0 + lstm.bias_hh_l0
    for name in NAMES:
        weight, bias = gates if name == "gates" else (layers[name].weight, layers[name].bias)
        weights[f"detector.{name}"] = weight.detach().numpy().T.copy()
        weights[f"detector.{name}_bias"] = bias.detach().numpy()
    return weights


def _import(layers: Any, weights: dict[str, Any]) -> None:
    for name in NAMES:
        weight, bias = (
            torch.tensor(weights[f"detector.{name}"].T.copy()),
            torch.tensor(weights[f"detector.{name}_bias"]),
        )
        parts = {"weight": weight, "bias": bias}
        if name == "gates":
            new, old = weight.split(layers[name].input_size, 1)
            parts = {"weight_ih_l0": new, "weight_hh_l0": old, "bias_ih_l0": bias / 2, "bias_hh_l0": bias / 2}
        layers[name].load_state_dict(parts)


def _read(folders: list[Path]) -> list[tuple[Any, ...]]:
    """Each visit's inputs, truth, and loss weights with a site and without."""
    visits: list[tuple[Any, ...]] = []
    for path in (path for folder in folders for path in sorted(folder.glob("inputs*.npz"))):
        with np.load(path) as place:
            visits += zip(*(torch.from_numpy(place[name]) for name in ("inputs", "foreground", "weights")), strict=True)
    return visits


def _lagged(marks: Any) -> Any:
    """The second output at second t is the verdict on second t - 1."""
    return torch.stack([marks, nn.functional.pad(marks, (0, 0, 1, 0))[:-1]], -1).float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("weights", type=Path, help="written after each epoch")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--rate", type=float, default=4e-3, help="the highest learning rate")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    layout, visits = np.load(args.data[0] / "layout.npz"), _read(args.data)
    needs_site, needs_bursts = torch.tensor(layout["needs_site"]), torch.tensor(layout["needs_bursts"])
    layers = _layers(layout["layers"].tolist())
    if args.start:
        _import(layers, safetensors.numpy.load_file(args.start))
    split, step = 16 * layers["pair"].in_features, float(layout["input_step"])

    batches, chunks = len(visits) // STREAMS, range(0, len(visits[0][0]), CHUNK_S)
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.06, fused=True)
    steps = args.epochs * batches * len(chunks)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, args.rate, steps, pct_start=0.08)
    for epoch in range(args.epochs):
        losses = []
        for batch in torch.randperm(len(visits))[: batches * STREAMS].view(batches, STREAMS).tolist():
            inputs, truth, weights = zip(*(visits[n] for n in batch), strict=True)
            no_site = (torch.rand(STREAMS) < WITHOUT_SITE) | ~torch.stack([x[0, needs_site].any() for x in inputs])
            keep = ~(needs_site & no_site[:, None]) & ~(needs_bursts & (torch.rand(STREAMS, 1) < WITHOUT_BURSTS))
            gain = keep * (1 + 0.1 * torch.randn(STREAMS, 1)) * step
            foreground = _lagged(torch.stack(truth, 1))
            weight = _lagged(torch.stack([both[int(n)] for both, n in zip(weights, no_site, strict=True)], 1))
            weight[..., 0] /= 3  # The first verdict counts only where the audio stops.
            state = None
            for start in chunks:
                part = slice(start, start + CHUNK_S)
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
        safetensors.numpy.save_file(_export(layers, int(layout["version"])), args.weights)


if __name__ == "__main__":
    main()
