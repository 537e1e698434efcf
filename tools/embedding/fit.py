"""Fits the network of soundpost.sounds.embedding with PyTorch."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import normalize

from soundpost.arrays import Floats
from soundpost.sounds.embedding import describe
from soundpost.sounds.kernels.layout import LEARNED
from tools.embedding.render import Mixtures

UNITS, BATCH, TEMPERATURE = 128, 256, 0.15
SAME_SOURCE_WEIGHT = 2.0
"""The same dog matters more than another dog."""


def _loss(vectors: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
    """Supervised contrastive (Khosla et al., 2020). One family at the next speed counts neither for nor against."""
    family, speed, source = kinds.T
    itself, kin, octaves = torch.eye(len(vectors)).bool(), family[:, None] == family, (speed[:, None] - speed).abs()
    wanted = (kin & (octaves < 0.1) & ~itself) * (1 + SAME_SOURCE_WEIGHT * (source[:, None] == source))
    unsure = itself | (kin & (octaves > 0.1) & (octaves < 0.5))
    log_shares = (vectors @ vectors.T / TEMPERATURE).masked_fill(unsure, -30).log_softmax(1)
    return -((log_shares * wanted).sum(1) / wanted.sum(1).clamp(min=1)).mean()


def fit(data: Mixtures, steps: int = 4_000) -> dict[str, Floats]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    order = np.lexsort(data.kinds.T[::-1])  # In this order, an example's neighbour is nearly always of its kind.
    rows, kinds = data.rows[order], torch.tensor(data.kinds[order]).float()
    inputs = describe(np.concatenate(rows), data.backgrounds_db[order].repeat(rows.shape[1], axis=0))
    x, sounding = torch.tensor(inputs).view(*rows.shape[:2], -1), torch.tensor(data.sounding[order])

    layers = nn.Linear(x.shape[-1], UNITS), nn.Linear(UNITS, UNITS // 2), nn.Linear(UNITS // 2, LEARNED)
    network = nn.Sequential(nn.Dropout(0.1), layers[0], nn.ReLU(), nn.Dropout(0.1), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1)
    for _ in range(steps):
        firsts = torch.randint(len(x) - 1, (BATCH // 2,))
        batch = torch.cat([firsts, firsts + 1])
        # Often one second outweighs the others, as at an event's start.
        shares = sounding[batch] * (torch.rand(sounding[batch].shape) ** 3 + 1e-3)
        vectors = normalize((normalize(network(x[batch]), dim=-1) * shares[..., None]).sum(1), dim=-1)
        optimiser.zero_grad()
        _loss(vectors, kinds[batch]).backward()
        optimiser.step()
        schedule.step()
    weights = {}
    for number, layer in enumerate(layers):
        weights[f"{number}"] = layer.weight.detach().numpy().T.copy()
        weights[f"{number}_bias"] = layer.bias.detach().numpy()
    return weights
