"""Numbers as they are written in sentences and labels."""

import math


def percent(prob: float) -> str:
    """Three significant figures, and never 0% or 100% for a probability that is neither."""
    if math.isnan(prob):
        return "NaN"
    if prob <= 0 or prob >= 1 - 1e-12:
        return f"{prob:.0%}"
    if prob >= 0.9995:
        return ">99.9%"
    if prob < 1e-6:
        return f"{prob * 100:.1e}%"
    decimals = 1 if prob >= 0.1 else 1 - math.floor(math.log10(prob * 100)) + (prob >= 0.01)
    return f"{prob * 100:.{decimals}f}%"


def number(value: float) -> str:
    """A logit or a log-probability."""
    if math.isinf(value):
        return "-∞" if value < 0 else "∞"
    return f"{value:.2f}" if abs(value) < 1e6 else f"{value:.2e}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
