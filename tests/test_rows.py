"""Tables that are large enough for the kernels' squares, bands and threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from downslope import Ridge
from downslope._data.reading import read_rows
from downslope._data.rows import Rows

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("threads", [1, 3])]


@pytest.mark.parametrize("shape", [(9001, 19), (7, 70), (600, 8)])
def test_columns_are_turned_into_rows(force_threads, threads, shape):
    force_threads(threads)
    X = np.random.default_rng(0).normal(size=shape)
    rows = Rows(np.asfortranarray(X))
    assert_array_equal(rows.plain().data, X)
    assert_array_equal(np.vstack([chunk.data for _, chunk in rows.chunks()]), X)


@pytest.mark.parametrize("place", [0, 1500, -1])
def test_one_odd_sparse_cell_is_noticed(force_threads, threads, place):
    force_threads(threads)
    X = sparse.csr_array(np.random.default_rng(0).normal(size=(300, 10)))
    model = Ridge().fit(X, np.arange(300))
    X.indices[place] = 5  # out of order, and repeated
    assert_allclose(
        Ridge().fit(X, np.arange(300)).coef_, Ridge().fit(X.toarray(), range(300)).coef_
    )
    for index in -1, 10:
        X.indices[place] = index
        with pytest.raises(ValueError, match="not a valid sparse matrix"):
            model.predict(X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("columns", [2, 63, 64, 65, 4096, 4097, 100_000, 2**24])
def test_shuffled_sparse_rows_are_sorted_in_a_copy(backend, force_threads, threads, columns, dtype):
    force_threads(threads)
    rng = np.random.default_rng(columns)
    rows = [rng.choice(columns, size, replace=False) for size in rng.integers(0, 90, 50) % columns]
    rows += [[], [columns - 1, 0]]
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    given = np.concatenate(rows).astype(np.int32)
    cells = rng.normal(size=len(given)).astype(dtype)
    X = sparse.csr_array((cells, given.copy(), starts), (len(rows), columns))
    got, expected = read_rows(Ridge(), X, reset=True).data, X.sorted_indices()
    assert_array_equal(got.indices, expected.indices)
    assert_array_equal(got.data, expected.data, strict=True)
    assert_array_equal(X.indices, given)
