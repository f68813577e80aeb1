"""Numbers and dates that a file has left as text. As levels, most of them would be lost."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

NUMERALS, ISO_DATES = "number in text", "date in text"
MOST_CODES, FEW_VALUES, TRIED = 255, 16, 200
THOUSANDS = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?")


def number_in(name: Any) -> float:
    text = str(name).strip("$€£¥% ")
    try:
        return float(text.replace(",", "") if "," in text and THOUSANDS.fullmatch(text) else text)
    except ValueError:
        return math.nan


def seconds_in(name: Any) -> float:
    """Only ISO 8601 with its hyphens: 1/2/2020 could be either of two days."""
    try:
        moment = datetime.fromisoformat(name if str(name)[4:5] == "-" else "")
    except TypeError, ValueError:
        return math.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


READERS: dict[str, Callable[[Any], float]] = {NUMERALS: number_in, ISO_DATES: seconds_in}


def kind_in_text(names: list[Any], rows: int) -> str | None:
    """What nine tenths of the distinct values are. A few numbers that recur often are codes."""
    if len(names) <= FEW_VALUES:
        return None
    tried = names[:: -(-len(names) // TRIED)]
    for kind, read in READERS.items():
        are_codes = kind == NUMERALS and len(names) <= min(MOST_CODES, rows / 4)
        if not are_codes and sum(math.isnan(read(name)) for name in tried) < 0.1 * len(tried):
            return kind
    return None
