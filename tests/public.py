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
