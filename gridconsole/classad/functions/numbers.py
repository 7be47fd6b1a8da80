"""Rounding, powers and random numbers."""

import math
from collections.abc import Callable
from typing import Any

from gridconsole.classad.functions.arguments import Function, Refusal, as_integer, as_real
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import ERROR, NUMBERS, wrapped

_SMALLEST_QUANTUM = 1e-8


def _rounding(rounded: Callable[[float], int]) -> Function:
    return lambda scope, value: as_integer(value, rounded)


def _pow(scope: Scope, base: Any, exponent: Any) -> Any:
    if type(base) is int and type(exponent) is int and exponent >= 0:
        if abs(base) > 1 and exponent > 63:
            return ERROR
        power = base ** min(exponent, 64 + exponent % 2)
        return power if power == wrapped(power) else ERROR
    base, exponent = as_real(base), as_real(exponent)
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 else math.inf
    except ValueError:
        return math.nan if base else math.inf


def _quantize(scope: Scope, amount: Any, quanta: Any) -> Any:
    real_amount = as_real(amount)
    if type(quanta) is not tuple:
        return _next_multiple(amount, quanta)
    scope.evaluation.spend(2 * len(quanta))
    for quantum in quanta:
        if as_real(quantum) >= real_amount:
            return quantum
    return _next_multiple(amount, quanta[-1]) if quanta else amount


def _next_multiple(amount: Any, quantum: Any) -> Any:
    size = as_real(quantum)
    if abs(size) <= _SMALLEST_QUANTUM:
        return amount
    if type(amount) is int and type(quantum) is int:
        return wrapped(-(-amount // quantum) * quantum)
    multiples = as_real(amount) / size
    return (math.ceil(multiples) if math.isfinite(multiples) else multiples) * size


def _random(scope: Scope, bound: Any = 1.0) -> Any:
    """Drawn from the time of the evaluation, so that a scheduling pass can be replayed."""
    if type(bound) not in NUMBERS or type(bound) is bool or not 0 < bound < math.inf:
        raise Refusal
    evaluation = scope.evaluation
    evaluation.draws += 1
    bits = _scrambled(hash(evaluation.now) + evaluation.draws * 0x9E3779B97F4A7C15)
    return bits * bound >> 64 if type(bound) is int else (bits >> 11) / 2**53 * bound


def _scrambled(seed: int) -> int:
    """SplitMix64's output function."""
    bits = seed % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


FUNCTIONS: dict[str, Function] = {
    "floor": _rounding(math.floor),
    "ceiling": _rounding(math.ceil),
    "ceil": _rounding(math.ceil),
    "round": _rounding(round),
    "pow": _pow,
    "quantize": _quantize,
    "random": _random,
}
