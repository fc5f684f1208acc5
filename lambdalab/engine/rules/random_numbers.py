"""Common random numbers: two settings meet the same traffic and luck, however a run is cut into chunks.

Times come from NumPy in bulk, one stream for each function and purpose. Yes-or-no chances are counter-based: a hash
of what they are about, such as a request and its attempt.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lambdalab.engine.runtime.primitives import call_python, hot, prefetch
from lambdalab.engine.runtime.structs import Floats, Struct, struct
from lambdalab.model import arrivals
from lambdalab.model.distributions import Distribution, Sampler, sampler_of
from lambdalab.model.platform import LEAST_LIFE_S
from lambdalab.model.traffic import AtRate, NoTraffic, Traffic

# What a chance is about.
FATE, RECORD, POISON, LANE, WAIT, DELIVERY, REPLACEMENT, DURATION, RECORD_TIME, COUNT, DELAY = range(11)
DELIVERY_TIME, FILTER, TOKEN, AUTHORIZER = range(11, 15)
TABLE_KEY, PAYLOAD = 32, 33

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NEVER = np.full(2, np.inf)  # the engine draws one arrival ahead

Supply = Callable[[Iterator[Floats]], Iterator[Floats]]  # how a stream's chunks are fetched: `iter`, or `DrawAhead.of`


@struct
class Draws(Struct):
    """A stream of numbers, fetched a chunk at a time."""

    values: Floats
    used: int
    size: int
    owner: int

    own_values, stand_in, stand_in_source = _NEVER[:0], None, None  # type: Floats, Sampler | None, Any

    def __init__(self, chunks: Iterable[Floats], source: tuple[Any, ...] = ()) -> None:
        super().__init__()
        self.chunks, self.source = iter(chunks), source

    def callback(self) -> None:
        self.values = self.own_values = next(self.chunks)
        self.used, self.size = 0, len(self.values)
        if self.stand_in:
            self._refill()

    def draw_from(self, stand_in: Sampler | None) -> None:
        """Another source takes over for a while. The stream keeps its place, so what follows meets the same luck."""
        self.stand_in = stand_in
        self._refill()

    def _refill(self) -> None:
        own, used = self.own_values, self.used
        self.values = np.concatenate([own[:used], self.stand_in(len(own) - used)]) if self.stand_in else own


@hot
def draw(draws: Draws) -> float:
    if draws.used == draws.size:
        call_python(draws.owner)
    used = draws.used
    draws.used = used + 1
    prefetch(draws.values, 8 * used + 128)
    return draws.values[used]


@hot
def mixed(key: int, part: int) -> int:
    """A new key from an old one and a further part, by SplitMix64's mixing function."""
    bits = np.uint64(np.int64(key)) + np.uint64(np.int64(part + 1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@hot
def key_for(seed: int, purpose: int, subject: int, occasion: int) -> int:
    return mixed(mixed(seed + purpose, subject), occasion)


@hot
def uniform(key: int) -> float:
    """The number in [0, 1) that a key stands for."""
    return (key & (2**53 - 1)) * 2.0**-53


class RandomStreams:
    """A function's or a source's streams, each set up at its first draw. They depend only on the seed and its name."""

    def __init__(self, seed: int, function: str, supply: Supply = iter) -> None:
        self._name, self._supply = f"{seed}/{function}", supply

    def key(self, purpose: str) -> int:
        return int.from_bytes(hashlib.blake2b(f"{self._name}/{purpose}".encode(), digest_size=7).digest())

    def _rng(self, purpose: str) -> np.random.Generator:
        return _generator(self.key(purpose))

    def _stream(self, purpose: str, chunks_of: Callable[..., Iterator[Floats]], *settings: Any) -> Iterator[Floats]:
        key = self.key(purpose)
        yield _first_chunk(key, chunks_of, *settings)
        yield from self._supply(itertools.islice(chunks_of(_generator(key), *settings), 1, None))

    def times(self, purpose: str, value: Distribution | float, scale: float = 1.0) -> Draws:
        varies = isinstance(value, Distribution)
        chunks = self._stream(purpose, _times, value, scale) if varies else _constant(value * scale)  # type: ignore[operator]
        return Draws(chunks, (purpose, value, scale))

    def hashes(self, purpose: str, count: int) -> Floats:
        """A number in [0, 1) for each of so many things."""
        return self._rng(purpose).random(count)

    def sampler(self, purpose: str, value: Distribution | float, scale: float = 1.0) -> Sampler:
        sample = sampler_of(value, self._rng(purpose))
        return lambda size: sample(size) * scale

    def gaps(self, phases: Sequence[tuple[float, Traffic]], horizon_s: float) -> Draws:
        """Of the traffic that holds from each time on."""
        if all(isinstance(traffic, NoTraffic) for _, traffic in phases):
            return Draws(itertools.repeat(_NEVER))
        if all(traffic == phases[0][1] for _, traffic in phases[1:]):
            gaps = phases[0][1].gaps(self._rng("arrivals"), horizon_s)
        else:
            gaps = arrivals.gaps_between(self._spliced(phases, horizon_s), horizon_s)
        return Draws(self._supply(itertools.chain(gaps, itertools.repeat(_NEVER))))

    def _spliced(self, phases: Sequence[tuple[float, Traffic]], horizon_s: float) -> Iterator[Floats]:
        """While no change holds, the requests are those of a run with no changes."""
        starts = [next(same) for _, same in itertools.groupby(phases, lambda phase: phase[1])]
        own, patterns = phases[0][1], {}
        for (start_s, traffic), (end_s, _) in itertools.pairwise([*starts, (horizon_s, own)]):
            if start_s >= min(end_s, horizon_s):
                continue
            if traffic != own and isinstance(traffic, AtRate):  # the same at all times, so it can start here
                times = traffic.arrivals(self._rng(f"arrivals from {start_s}"), end_s - start_s)
                yield from arrivals.until((start_s + chunk for chunk in times), end_s)
            else:
                if traffic not in patterns:
                    patterns[traffic] = arrivals.Cursor(traffic.arrivals(self._rng("arrivals"), horizon_s))
                yield from patterns[traffic].between(start_s, min(end_s, horizon_s))

    def terms(self, kept: float) -> Draws:
        """How many terms something lasts, if after each it is kept for another with this chance."""
        return Draws(self._stream("terms", _terms, kept))

    def lifetimes(self, lifetime_s: Distribution | float) -> Draws:
        return Draws(self._stream("lifetimes", _lifetimes, lifetime_s))

    def remaining_lives(self, lifetime_s: Distribution | float) -> Draws:
        """What is left to environments that are met at a random moment, which favours the long-lived."""
        return Draws(self._stream("remaining lives", _remaining_lives, lifetime_s))


def _generator(key: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(key))


@lru_cache(maxsize=16_384)  # about 25 MB
def _first_chunk(key: int, chunks_of: Callable[..., Iterator[Floats]], *settings: Any) -> Floats:
    """Kept, since a search runs its variants on the same few seeds, and most streams need only this chunk."""
    return next(chunks_of(_generator(key), *settings))


def _constant(value: float) -> Iterator[Floats]:
    for size in arrivals.chunk_sizes():
        yield from itertools.repeat(np.full(size, value), 16)


def _times(rng: np.random.Generator, value: Distribution | float, scale: float = 1.0) -> Iterator[Floats]:
    chunks = map(sampler_of(value, rng), arrivals.chunk_sizes())
    return chunks if scale == 1 else (chunk * scale for chunk in chunks)


def _terms(rng: np.random.Generator, kept: float) -> Iterator[Floats]:
    return (rng.geometric(1 - kept, size).astype(np.float64) for size in arrivals.chunk_sizes())


def _lifetimes(rng: np.random.Generator, lifetime_s: Distribution | float) -> Iterator[Floats]:
    return (np.maximum(chunk, LEAST_LIFE_S) for chunk in _times(rng, lifetime_s))


def _remaining_lives(rng: np.random.Generator, lifetime_s: Distribution | float) -> Iterator[Floats]:
    lives = np.maximum(sampler_of(lifetime_s, rng)(4_096), LEAST_LIFE_S)
    while True:
        met = rng.choice(lives, 256, p=None if np.isinf(lives[0]) else lives / lives.sum())
        yield met * (1 - rng.random(256))
