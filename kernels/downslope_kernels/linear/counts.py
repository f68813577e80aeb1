"""Sums of each class's rows."""

from downslope_kernels.common.table import Table, cell_at, dense_cells
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Wide,
    at,
    entry,
    is_null,
    load_like,
    narrow,
    store,
    total,
    where_less,
    wide_of,
)


@entry
def add_counts(
    sums: Doubles, table: Table, labels: Doubles, weights: Doubles, rows: int, threads: int
) -> bool:
    """`sums` is (classes, columns). Say whether no cell of a row with weight was negative."""
    negatives: Wide = wide_of(0.0)
    lowest: float = 0.0
    for row in range(rows):
        weight: float = 1.0 if is_null(weights) else weights[row]
        if weight == 0.0:
            continue
        own: Doubles = at(sums, int(labels[row]) * table.columns)
        if not is_null(table.starts):
            for k in range(table.starts[row], table.starts[row + 1]):
                own[table.indices[k]] += weight * cell_at(table, k)
                lowest = min(lowest, cell_at(table, k))
            continue
        for j in range(0, table.columns & -LANES, LANES):
            cells: Wide = dense_cells(table, row, j)
            store(own, j, load_like(cells, own, j) + cells * weight)
            negatives = where_less(cells, 0.0, 1.0, negatives)
        for j in range(table.columns & -LANES, table.columns):
            own[j] += weight * cell_at(table, row * table.columns + j)
            lowest = min(lowest, cell_at(table, row * table.columns + j))
    return lowest == 0.0 and total(narrow(negatives)) == 0.0
