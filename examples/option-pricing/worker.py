#!/usr/bin/env python3
"""Prices a European call option by Monte Carlo. It speaks the workers' framing, and needs nothing installed.

A call is "SPOT STRIKE RATE VOLATILITY YEARS PATHS SEED". Its answer is the discounted payoffs' mean and mean square.
"""

import math
import random
import sys


def simulate(spot: float, strike: float, rate: float, volatility: float, years: float, paths: int, seed: int) -> str:
    drift, spread = (rate - volatility**2 / 2) * years, volatility * math.sqrt(years)
    discount, normal = math.exp(-rate * years), random.Random(seed).gauss
    payoffs = [discount * max(spot * math.exp(drift + spread * normal(0, 1)) - strike, 0) for _ in range(paths)]
    return f"{math.fsum(payoffs) / paths} {math.fsum(each * each for each in payoffs) / paths}"


def send(word: str, text: str = "") -> None:
    data = text.encode()
    sys.stdout.buffer.write(f"{word} {len(data)}\n".encode() + data)
    sys.stdout.buffer.flush()


def main() -> None:
    send("ready")
    while header := sys.stdin.buffer.readline():
        call = sys.stdin.buffer.read(int(header.split()[1]))
        try:
            spot, strike, rate, volatility, years, paths, seed = map(float, call.split())
            send("ok", simulate(spot, strike, rate, volatility, years, int(paths), int(seed)))
        except (ValueError, ArithmeticError):
            send("error", "A call is SPOT STRIKE RATE VOLATILITY YEARS PATHS SEED.")


if __name__ == "__main__":
    main()
