"""Random numbers that are a function of a key, so that no generator has a state to keep or to share.

A key is an int64 with one row for each member and sample. The next call of a rollout has the next number.
The numbers are those of SplitMix64 (Steele, Lea and Flood, 2014), taken by their place in its sequence.
"""

import hashlib
import math
from collections.abc import Sequence

import torch
from torch import Tensor

_GAMMA, _FIRST, _SECOND = (
    number - 2**64 for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_BITS = 23
"""Of a uniform number. With one more, float32 would round the largest to 1."""


def stream_of(*names: object) -> int:
    """Different streams give independent numbers for the same key."""
    return int.from_bytes(hashlib.blake2b(repr(names).encode(), digest_size=8).digest(), "big", signed=True)


_FORECASTS = stream_of("forecast")


def member_keys(stream: int, samples: Tensor, members: Sequence[int] | Tensor) -> Tensor:
    """(member then sample,), for whole numbers that tell the samples apart. Or one member for each."""
    of_samples = _word(_word(samples.long()) ^ stream)
    every = [members.long()] if isinstance(members, Tensor) else members
    return torch.cat([_word(of_samples + member) for member in every])


def start_keys(seed: int, time: Tensor, members: Sequence[int] | Tensor) -> Tensor:
    """Those of forecasts from `time`, in hours."""
    return member_keys(_FORECASTS ^ (seed % 2**63), torch.round(time * 3600), members)


def uniform(key: Tensor, stream: int, shape: Sequence[int]) -> Tensor:
    """(row, *shape) in float32, strictly between 0 and 1."""
    return _unit(_words(key, stream, math.prod(shape))).reshape(key.numel(), *shape)


def normal(key: Tensor, stream: int, shape: Sequence[int]) -> Tensor:
    """(row, *shape) in float32, with mean 0 and deviation 1."""
    count = math.prod(shape)
    radius, angle = _polar(_words(key, stream, (count + 1) // 2))
    pairs = torch.stack([radius * torch.cos(angle), radius * torch.sin(angle)], dim=-1)
    return pairs.flatten(1)[:, :count].reshape(key.numel(), *shape)


def normal_at(key: Tensor, stream: int, shape: Sequence[int], points: Tensor | None) -> Tensor:
    """`normal` at some `points` along the second last axis of `shape`, without drawing at the others."""
    if points is None:
        return normal(key, stream, shape)
    sheets, channels = (
        torch.arange(count, device=key.device) for count in (math.prod(shape[:-2]), shape[-1])
    )
    places = ((sheets[:, None] * shape[-2] + points)[..., None] * shape[-1] + channels).flatten()
    radius, angle = _polar(_word(_first(key, stream) + places // 2))
    drawn = radius * torch.where(places % 2 == 0, torch.cos(angle), torch.sin(angle))
    return drawn.reshape(key.numel(), *shape[:-2], -1, shape[-1])


def _polar(words: Tensor) -> tuple[Tensor, Tensor]:
    return torch.sqrt(-2 * torch.log(_unit(words))), 2 * math.pi * _unit(words >> 32)


def _first(key: Tensor, stream: int) -> Tensor:
    return _word(_word(key.reshape(-1, 1)) ^ stream)


def _words(key: Tensor, stream: int, count: int) -> Tensor:
    return _word(_first(key, stream) + torch.arange(count, device=key.device))


def _word(place: Tensor) -> Tensor:
    """Products wrap around, as those of unsigned numbers do."""
    z = (place + 1) * _GAMMA
    z = (z ^ _shifted(z, 30)) * _FIRST
    z = (z ^ _shifted(z, 27)) * _SECOND
    return z ^ _shifted(z, 31)


def _shifted(z: Tensor, bits: int) -> Tensor:
    """Torch would fill up with the sign."""
    return (z >> bits) & (2 ** (64 - bits) - 1)


def _unit(words: Tensor) -> Tensor:
    return ((words & (2**_BITS - 1)).float() + 0.5) / 2**_BITS
