import pandas as pd
import pytest
from scipy import sparse


@pytest.fixture(autouse=True)
def on_both_backends(backend):
    pass


@pytest.fixture(params=["dense", "sparse"])
def stored(request):
    return sparse.csr_array if request.param == "sparse" else lambda X: X


@pytest.fixture(scope="session")
def housing(data_folder):
    X = pd.read_csv(data_folder / "housing/housing.csv.gz").drop(columns="ocean_proximity").dropna()
    y = X.pop("median_house_value")
    return X.to_numpy(), y.to_numpy()


@pytest.fixture(scope="session")
def spambase(data_folder):
    table = pd.read_csv(data_folder / "spambase/spambase.data.gz", header=None).to_numpy()
    return table[:, :-1], table[:, -1]
