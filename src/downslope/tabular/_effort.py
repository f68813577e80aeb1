"""How much work each `effort` buys. docs/tables.md gives the measurements behind these."""

from typing import NamedTuple

USUAL_ROWS, GROWTH = 4000, 0.6  # a budget grows as this power of the rows
STARVED = 4.0


class NetworkEffort(NamedTuple):
    hidden: tuple[int, ...]
    dropout: float
    epochs: int  # at most
    seconds: float


class Effort(NamedTuple):
    """Seconds are for one fold of USUAL_ROWS. They are reckoned from shapes, never measured."""

    folds: int
    networks: dict[str, NetworkEffort]
    tree_rate: float  # at least
    tree_seconds: float


EFFORTS = {
    "low": Effort(4, {"network": NetworkEffort((128, 64), 0.05, 50, 0.3)}, 0.1, 0.15),
    "medium": Effort(
        6,
        {
            "deep network": NetworkEffort((128, 128), 0.1, 100, 0.65),
            "wide network": NetworkEffort((384,), 0.0, 60, 0.4),
        },
        0.04,
        0.4,
    ),
    "high": Effort(
        10,
        {
            "deep network": NetworkEffort((256, 128), 0.1, 200, 3.0),
            "wide network": NetworkEffort((768,), 0.05, 100, 1.5),
        },
        0.02,
        1.5,
    ),
}


def budget(seconds: float, rows: int) -> float:
    return float(seconds * (rows / USUAL_ROWS) ** GROWTH)


def effort_for(name: str, rows: int, thread_seconds: float) -> Effort:
    """A lesser effort done well beats a greater one with a fraction of the time it needs."""
    for effort in reversed(list(EFFORTS.values())[: list(EFFORTS).index(name) + 1]):
        seconds = effort.tree_seconds + sum(each.seconds for each in effort.networks.values())
        if effort.folds * budget(seconds, rows) < STARVED * thread_seconds:
            break
    return effort
