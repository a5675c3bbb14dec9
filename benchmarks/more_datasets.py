"""Matrices for the second set of cases. Those built from `../shared/data` are skipped where it is absent."""

from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Dataset, cached, fashion, orange_corpus, signs, tfidf
from sklearn.datasets import make_classification

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def dummies(table: pd.DataFrame) -> np.ndarray:
    """Numbers as they are, and a 0/1 column for each category but the first."""
    return np.ascontiguousarray(pd.get_dummies(table, drop_first=True), dtype=float)


@cached
def taxi() -> Dataset:
    """Fares of 100,000 New York taxi trips, unscaled and with many ties (NYC TLC)."""
    table = pd.read_csv(SHARED / "taxi-fare-train.csv.gz", dtype={"rate_code": str})
    fare = table.pop("fare_amount").to_numpy(float)
    return dummies(table), fare


def taxi_standardised() -> Dataset:
    X, fare = taxi()
    return (X - X.mean(axis=0)) / X.std(axis=0), fare


def taxi_sample() -> Dataset:
    """Every twentieth trip: as many as a linear-programming solver takes in about a second."""
    X, fare = taxi()
    return X[::20].copy(), fare[::20].copy()


@cached
def adult() -> Dataset:
    """Income over $50K of 48,842 people, numbers standardised (Becker and Kohavi 1996)."""
    table = pd.read_csv(SHARED / "adult.csv.gz")
    rich = signs(table.pop("income") == ">50K")
    numbers = table.select_dtypes("number")
    return dummies(table.assign(**((numbers - numbers.mean()) / numbers.std()))), rich


def policy_table() -> pd.DataFrame:
    return pd.read_parquet(SHARED / "freMTPL2freq.parquet").drop(columns="IDpol")


@cached
def claims() -> Dataset:
    """Claims on every fourth of 678,013 French motor policies, unscaled (Dutang and Charpentier)."""
    table = policy_table().iloc[::4]
    return dummies(table.drop(columns="ClaimNb")), table.ClaimNb.to_numpy(float)


@cached
def bonus() -> Dataset:
    """The bonus-malus level of all those policies, unscaled."""
    table = policy_table()
    return dummies(table.drop(columns="BonusMalus")), table.BonusMalus.to_numpy(float)


@cached
def clothing() -> Dataset:
    """Stars given in 22,641 clothing reviews, from word and word-pair TF-IDF (Brooks 2018)."""
    table = pd.read_parquet(SHARED / "womens_clothing_reviews.parquet").dropna(subset="Review Text")
    return tfidf(table["Review Text"], ngram_range=(1, 2), min_df=5), table.Rating.to_numpy(float)


def clothing_liked() -> Dataset:
    X, stars = clothing()
    return X, signs(stars >= 4)


def clothing_centred() -> Dataset:
    X, stars = clothing()
    return X, stars - stars.mean()


@cached
def reuters() -> Dataset:
    """9,100 Reuters-21578 stories on 52 topics of very unequal size (Lewis; cleaned by Cardoso-Cachopo)."""
    table = orange_corpus("reuters-r52")
    return tfidf(table.Text, min_df=10), pd.factorize(table.Category, sort=True)[0].astype(float)


@cached
def dictionary() -> Dataset:
    """One Fashion-MNIST image as a mix of 5,000 others: 784 rows, with strongly correlated columns."""
    images = fashion()[0]
    return np.ascontiguousarray(images[1:5001].T), images[0].copy()


def small() -> Dataset:
    """Synthetic, 1,000 x 20: the size at which overhead is most of a fit."""
    X, label = make_classification(1000, 20, n_informative=10, flip_y=0.05, random_state=0)
    return np.ascontiguousarray(X), signs(label == 1)
