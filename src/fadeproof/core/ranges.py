"""Ranges as people type them: `LO:HI` and `LO:HI:STEP`."""

import math

from fadeproof.core.errors import InputError, require

MAX_RANGE_VALUES = 1000


def numbers_in(option: str, text: str, form: str) -> list[float]:
    try:
        numbers = [float(part) for part in text.replace("−", "-").split(":")]
    except ValueError:
        numbers = []
    if not numbers or len(numbers) > form.count(":") + 1 or not all(map(math.isfinite, numbers)):
        raise InputError(f"{option} {text}: write it as {form}, or as one number.")
    require(len(numbers) == 1 or numbers[0] <= numbers[1], f"{option} {text}: put the lower end first.")
    return numbers


def span(option: str, text: str) -> tuple[float, float]:
    """The ends of `LO:HI`."""
    numbers = numbers_in(option, text, "LO:HI")
    return numbers[0], numbers[-1]


def steps(option: str, text: str, default_step: float = 2) -> list[float]:
    """The values of `LO:HI:STEP`, with both ends.

    >>> steps("--psr", "-10:0:4")
    [-10.0, -6.0, -2.0, 0.0]
    """
    numbers = numbers_in(option, text, "LO:HI:STEP")
    low, high, step = numbers[0], numbers[:2][-1], numbers[2] if len(numbers) == 3 else default_step
    require(step > 0, f"{option} {text}: the step must be above zero.")
    require((high - low) / step < MAX_RANGE_VALUES, f"{option} {text}: that is over {MAX_RANGE_VALUES} values.")
    return [*(round(low + k * step, 9) for k in range(math.ceil((high - low) / step - 1e-9))), high]
