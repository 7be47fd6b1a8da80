"""Prices an option on the grid with the worker that it is given, and checks that against Black and Scholes.

python price.py worker.py
g++ -O2 -o pricer worker.cpp && python price.py pricer
"""

import math
import sys
from statistics import NormalDist, fmean

from gridconsole.client import Client

SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 105.0, 0.03, 0.25, 1.5
CALLS, PATHS_PER_CALL = 2000, 1000
MOST_STANDARD_ERRORS = 4


def closed_form() -> float:
    spread, cdf = VOLATILITY * math.sqrt(YEARS), NormalDist().cdf
    d1 = (math.log(SPOT / STRIKE) + (RATE + VOLATILITY**2 / 2) * YEARS) / spread
    return SPOT * cdf(d1) - STRIKE * math.exp(-RATE * YEARS) * cdf(d1 - spread)


def simulated(worker: str) -> tuple[float, float]:
    """The price and its standard error."""
    calls = [f"{SPOT} {STRIKE} {RATE} {VOLATILITY} {YEARS} {PATHS_PER_CALL} {seed}" for seed in range(CALLS)]
    with Client() as grid:
        inputs = grid.stage(worker, "pricer")
        job = grid.submit(["./pricer"], name="pricing", inputs=inputs, workers={"idle_s": 5}, max_running=8)
        results = grid.call(job.id, calls, timeout_s=600)
    if failed := next((each for each in results if each.state != "ok"), None):
        sys.exit(f"A call ended as {failed.state}: {failed.data}")
    means, mean_squares = zip(*(map(float, each.data.split()) for each in results), strict=True)
    price = fmean(means)
    return price, math.sqrt((fmean(mean_squares) - price**2) / (CALLS * PATHS_PER_CALL))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    price, error = simulated(sys.argv[1])
    print(f"Monte Carlo  {price:.4f} with a standard error of {error:.4f}")
    print(f"Closed form  {closed_form():.4f}")
    sys.exit(int(abs(price - closed_form()) > MOST_STANDARD_ERRORS * error))
