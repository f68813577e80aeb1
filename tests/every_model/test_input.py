"""Ordinary input in another form gives the same result. Bad input gets an error that names it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import SMOOTH, answers, go_on, quick, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from downslope import Ridge

NAMES = list("abcd")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def repeated_entries(X):
    half = sparse.csr_array(X / 2)
    return sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("i8", "u1", "f2", "f4", ">f8", "g", "O")
    },
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, 1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked with no mask": np.ma.array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas of several types": lambda X: pd.DataFrame(X).astype({0: "i1", 1: "f4"}),
    "pandas nullable": lambda X: pd.DataFrame(X).astype(
        {0: "Int64", 1: "Float32", 2: "int64[pyarrow]"}
    ),
    "Polars": lambda X: pl.DataFrame(X, NAMES).cast({"a": pl.Int8, "b": pl.Float32}),
    "CSR": sparse.csr_matrix,
    "CSC": sparse.csc_array,
    "COO of integers": lambda X: sparse.coo_array(X.astype(int)),
    "LIL": sparse.lil_array,
    "repeated entries": repeated_entries,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_x(kind, form):
    X, y = table()
    other = FORMS[form](X)
    expected = answers(quick(kind).fit(X, y), X)
    # Sparse rows are summed in another order, and a network rounds to float32.
    tolerance = 1e-6 if sparse.issparse(other) else 0
    assert_allclose(answers(quick(kind).fit(other, y), other), expected, 0, tolerance)


def test_booleans_in_a_mapped_file(kind, tmp_path):
    X, y = table()
    expected = answers(quick(kind).fit(1.0 * (X > 2), y), 1.0 * (X > 2))
    for dtype in bool, float:
        np.save(tmp_path / f"{dtype.__name__}.npy", (X > 2).astype(dtype))
        mapped = np.load(tmp_path / f"{dtype.__name__}.npy", mmap_mode="r")
        assert_array_equal(answers(quick(kind).fit(mapped, y), mapped), expected)


@pytest.mark.parametrize(
    "form",
    [
        list,
        pl.Series,
        read_only,
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: y.astype("f2").repeat(2)[::2],
    ],
)
def test_forms_of_y_and_weights(kind, form):
    X, y = table()
    expected = answers(quick(kind).fit(X, y, sample_weight=y + 1.0), X)
    assert_array_equal(answers(quick(kind).fit(X, form(y), sample_weight=form(y + 1)), X), expected)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["=1+1", "NA", "é"]),
        np.array([b"a", b"b", b"c"]),
        np.array([-7, 0, 2**62 + 1]),
        np.array([1.0, 2.0, 5.0]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[D]"),
        pd.Series(["a", "b", "c"], dtype="category"),
        pd.Series(["a", "b", "c"], dtype="string"),
        pl.Series(["a", "b", "c"], dtype=pl.Categorical),
    ],
)
def test_labels_of_any_type(classifier, labels):
    X, y = table()
    plain, model = quick(classifier).fit(X, y), quick(classifier).fit(X, labels[y])
    assert_array_equal(answers(model, X), answers(plain, X))
    assert_array_equal(model.predict(X), np.asarray(labels)[plain.predict(X)])


def test_a_gap_in_a_list_of_words_is_not_a_class(classifier):
    with pytest.raises(ValueError, match="NaN"):
        quick(classifier).fit(table()[0], [np.nan, "a", "b"] * 40)


@pytest.mark.parametrize("names", [NAMES, [0, 1, 2, 3]])
def test_reordered_columns_are_refused(kind, names):
    X, y = table()
    frame = pd.DataFrame(X, columns=names)
    model = quick(kind).fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[names[::-1]])


def spoilt(X, value):
    X = X.astype(float)
    X.flat[-2] = value
    return X


def out_of_range(X, part, value):
    X = sparse.csr_array(X)
    getattr(X, part)[3] = value
    return X


BAD_ROWS = [
    (lambda X: spoilt(X, np.nan), "NaN"),
    (lambda X: spoilt(X, -np.inf), "infinity"),
    (lambda X: sparse.csr_array(spoilt(X, np.nan)), "NaN"),
    (lambda X: np.asfortranarray(spoilt(X, np.nan)), "NaN"),
    (lambda X: pd.DataFrame(spoilt(X, np.nan)).astype("Int64"), "NaN"),
    (lambda X: np.ma.masked_equal(X, 3), "masked"),
    (lambda X: X[:, 0], "2D"),
    (lambda X: X[:0], "0 sample"),
    (lambda X: X + 1j, "Complex"),
    (lambda X: np.full(X.shape, "a"), "string"),
    (lambda X: out_of_range(X, "indices", 4), "sparse"),
    (lambda X: out_of_range(X, "indices", -1), "sparse"),
    (lambda X: out_of_range(X, "indptr", 10**6), "sparse"),
]


@pytest.mark.parametrize(("spoil", "cause"), BAD_ROWS)
def test_bad_rows_are_named_and_cost_nothing(kind, spoil, cause):
    if kind not in SMOOTH and cause in ("NaN", "infinity"):
        assert np.isfinite(
            answers(quick(kind).fit(spoil(table()[0]), table()[1]), table()[0])
        ).all()
        return
    X, y = table()
    model, fresh = quick(kind).fit(X, y), quick(kind)
    before = answers(model, X)
    for action in model.predict, lambda X: go_on(model, X, y), lambda X: fresh.fit(X, y):
        with pytest.raises(ValueError, match=cause):
            action(spoil(X))
    assert_array_equal(answers(model, X), before)
    assert vars(fresh) == vars(quick(kind))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": spoilt(table()[1], np.nan)}, "NaN"),
        ({"y": np.array([1, 2, "NaT"] * 40, "m8[s]")}, "missing"),
        ({"y": table()[1][1:]}, "inconsistent numbers"),
        ({"sample_weight": -np.ones(120)}, "Negative"),
        ({"sample_weight": np.zeros(120)}, "zero"),
        ({"sample_weight": spoilt(np.ones(120), np.inf)}, "infinity"),
    ],
)
def test_bad_targets_and_weights_are_named(kind, change, cause):
    X, y = table()
    with pytest.raises(ValueError, match=cause):
        quick(kind).fit(X, **{"y": y} | change)


def test_a_model_too_large_for_memory_is_refused_at_once(kind, monkeypatch):
    import psutil

    memory = psutil.virtual_memory()._replace(available=2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    X = sparse.csr_array((np.ones(3), [0, 1, 2], [0, 1, 2, 3]), shape=(3, 2**31 - 1))
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB"):
        quick(kind).fit(X, [0, 1, 0])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_raw_table_is_sent_to_the_encoder(frame):
    with pytest.raises(ValueError, match=r"\['town'\] do not.*TableEncoder"):
        Ridge().fit(frame({"size": [1.0, 2.0], "town": ["a", "b"]}), [1, 2])
    with pytest.raises(ValueError, match=r"NaN.*TableEncoder"):
        Ridge().fit(frame({"size": [1.0, None]}), [1, 2])


def test_wrong_names_are_not_blamed_on_a_category():
    X = pd.DataFrame({"size": [1.0, 2.0, 3.0], "rooms": pd.Categorical([1, 2, 1])})
    with pytest.raises(ValueError, match="feature names should match"):
        Ridge().fit(X, [1, 2, 3]).predict(X.rename(columns={"size": "area"}))
