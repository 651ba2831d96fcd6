"""Counter-based random streams, and samplers of the distributions that transport needs.

A stream is a one-element uint64 array. Its n-th number is the SplitMix64 hash of a key plus n, and the key is a hash
of the seed and the work item's index. Results therefore do not depend on how items are distributed over threads.
"""

import math

import numpy as np
from numpy import floor

from scintloc.runtime.jit import device, inline
from scintloc.transport.vectors import Vector

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MIX_A = np.uint64(0xBF58476D1CE4E5B9)
_MIX_B = np.uint64(0x94D049BB133111EB)


@inline
def _mix_bits(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_A
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_B
    return bits ^ (bits >> np.uint64(31))


@inline
def compute_stream_key(seed: int, item: int, part: int) -> np.uint64:
    key = _mix_bits(np.uint64(seed) + _INCREMENT)
    key = _mix_bits(key + np.uint64(item) * _INCREMENT)
    return _mix_bits(key + np.uint64(part) * _MIX_A)


@inline
def start_stream(stream: np.ndarray, seed: int, item: int, part: int) -> None:
    """Initialise `stream` for one part of one work item."""
    stream[0] = compute_stream_key(seed, item, part)


@inline
def sample_uniform(stream: np.ndarray) -> float:
    """Uniform on the open interval (0, 1)."""
    stream[0] += _INCREMENT
    return (float(np.int64(_mix_bits(stream[0]) >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def sample_exponential(stream: np.ndarray) -> float:
    return -math.log(sample_uniform(stream))


@inline
def _sample_unit_disc(stream: np.ndarray) -> tuple[float, float, float]:
    """x, y and x² + y², uniform in the unit disc. Cheaper than a sine and a cosine."""
    while True:
        x, y = 2.0 * sample_uniform(stream) - 1.0, 2.0 * sample_uniform(stream) - 1.0
        radius_squared = x * x + y * y
        if radius_squared < 1.0:
            return x, y, radius_squared


@inline
def sample_normal(stream: np.ndarray) -> float:
    """A standard normal variate, by Marsaglia's polar method."""
    x, _, radius_squared = _sample_unit_disc(stream)
    return x * math.sqrt(-2.0 * math.log(radius_squared) / radius_squared)


@inline
def sample_direction(stream: np.ndarray, axis: Vector, cosine: float) -> Vector:
    """A unit vector whose dot product with the unit vector `axis` is `cosine`, with a uniform azimuth."""
    ux, uy, uz = axis
    x, y, radius_squared = _sample_unit_disc(stream)
    scale = math.sqrt(max(0.0, 1.0 - cosine * cosine) / radius_squared)
    x, y = x * scale, y * scale
    # An orthonormal basis about the axis, with no special case at the poles (Duff et al. 2017).
    sign = math.copysign(1.0, uz)
    a = -1.0 / (sign + uz)
    b = ux * uy * a
    return (
        cosine * ux + x * (1.0 + sign * ux * ux * a) + y * b,
        cosine * uy + x * sign * b + y * (sign + uy * uy * a),
        cosine * uz - x * sign * ux - y * uy,
    )


@device
def sample_poisson(stream: np.ndarray, mean: float) -> int:
    """Exact at any mean: inversion below 10, and Hörmann's transformed rejection above."""
    if mean < 10.0:
        count, term = 0, math.exp(-mean)
        remainder = sample_uniform(stream) - term
        while remainder > 0.0 and count < 100:
            count += 1
            term *= mean / count
            remainder -= term
        return count
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    squeeze = 0.9277 - 3.6224 / (b - 2.0)
    while True:
        u, v = sample_uniform(stream) - 0.5, sample_uniform(stream)
        edge = 0.5 - abs(u)
        count = int(floor((2.0 * a / edge + b) * u + mean + 0.43))
        if edge >= 0.07 and v <= squeeze:
            return count
        if count < 0 or (edge < 0.013 and v > edge):
            continue
        envelope = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        if math.log(envelope) <= count * math.log(mean) - mean - math.lgamma(count + 1.0):
            return count


@device
def sample_gamma(stream: np.ndarray, shape: float) -> float:
    """A gamma variate with unit scale, by Marsaglia and Tsang's method."""
    boost = 1.0
    if shape < 1.0:
        boost = sample_uniform(stream) ** (1.0 / shape)
        shape += 1.0
    d = shape - 1.0 / 3.0
    c = 1.0 / math.sqrt(9.0 * d)
    while True:
        x = sample_normal(stream)
        v = 1.0 + c * x
        v = v * v * v
        if v > 0.0 and math.log(sample_uniform(stream)) < 0.5 * x * x + d * (1.0 - v + math.log(v)):
            return boost * d * v


@device
def sample_binomial(stream: np.ndarray, trials: int, probability: float) -> int:
    """Exact for any number of trials: the median trial's uniform is a beta variate, which halves the problem."""
    successes = 0
    while trials > 16:
        rank = (trials + 1) // 2
        lower_sum = sample_gamma(stream, float(rank))
        median = lower_sum / (lower_sum + sample_gamma(stream, float(trials + 1 - rank)))
        if median <= probability:
            successes += rank
            trials, probability = trials - rank, (probability - median) / (1.0 - median)
        else:
            trials, probability = rank - 1, probability / median
    for _ in range(trials):
        if sample_uniform(stream) < probability:
            successes += 1
    return successes
