"""Public tables, read as a user would. ../shared/data/README.md credits them."""

import pandas as pd


def adult(folder, part="data"):
    path, skipped = folder / f"adult/adult.{part}.gz", int(part == "test")
    X = pd.read_csv(path, header=None, skiprows=skipped, skipinitialspace=True, na_values="?")
    y = X.pop(14).str.startswith(">")
    return X.add_prefix("x"), y


def housing(folder):
    X = pd.read_csv(folder / "housing/housing.csv.gz")
    return X, X.pop("median_house_value")


def letter(folder):
    X = pd.read_csv(folder / "letter/letter-recognition.data.gz", header=None).add_prefix("x")
    return X, X.pop("x0")


def bike_sharing(folder):
    X = pd.read_csv(folder / "bike_sharing/hour.csv.gz")
    X = X.drop(columns=["instant", "dteday", "casual", "registered"])
    return X, X.pop("cnt").astype(float)


def wine_quality(folder, colour):
    X = pd.read_csv(folder / f"wine_quality/winequality-{colour}.csv", sep=";")
    return X, X.pop("quality").astype(float)


def spambase(folder):
    X = pd.read_csv(folder / "spambase/spambase.data.gz", header=None).add_prefix("x")
    return X, X.pop("x57")


def titanic(folder):
    X = pd.read_csv(folder / "titanic/titanic.csv")
    return X, X.pop("Survived")


def covid(folder):
    X = pd.read_csv(folder / "covid/covid.train.csv.gz")
    return X, X.pop(X.columns[-1])
