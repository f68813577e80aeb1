"""Coordinate descent on a quadratic with an L1 penalty: the inner problem of a proximal Newton."""

from downslope_kernels.dialect import LANES, Doubles, entry, fma, load, load_narrowed, store


@entry
def sweep_coordinates(
    point: Doubles,
    slopes: Doubles,
    hessian: Doubles,
    l1: Doubles,
    size: int,
    tol: float,
    sweeps: int,
    threads: int,
) -> bool:
    """Move `point`, and the quadratic's padded `slopes` with it. Say whether it has settled."""
    for _ in range(sweeps):
        worst: float = 0.0
        for i in range(size):
            curvature: float = hessian[i * size + i]
            pull: float = point[i] * curvature - slopes[i]
            best: float = (pull - max(-l1[i], min(pull, l1[i]))) / curvature
            move: float = best - point[i]
            if move != 0.0:
                point[i] = best
                worst = max(worst, abs(move) * curvature)
                for j in range(0, size, LANES):
                    store(
                        slopes,
                        j,
                        fma(load_narrowed(hessian, i * size + j, size - j), move, load(slopes, j)),
                    )
        if worst <= tol:
            return True
    return False
