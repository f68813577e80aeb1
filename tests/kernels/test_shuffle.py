from collections import Counter

import numpy as np
from scipy.stats import chisquare

from downslope_kernels.backend import run
from downslope_kernels.common.randomness import shuffle


def test_every_order_of_the_given_rows_is_equally_likely(backend):
    rows, order, counts = np.array([3, 5, 8, 13]), np.zeros(4, np.int64), Counter()
    for epoch in range(12000):
        run(shuffle, "float64", order, rows, 4, 7, epoch, 1)
        counts[tuple(order)] += 1
    assert len(counts) == 24
    assert all(sorted(seen) == [3, 5, 8, 13] for seen in counts)
    assert chisquare(list(counts.values())).pvalue > 0.001
