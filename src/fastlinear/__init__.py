"""Regularised linear models, trained fast and proved with a duality gap."""

lazy from fastlinear.estimators.certificates import certify
lazy from fastlinear.estimators.classifier import FastLinearClassifier
lazy from fastlinear.estimators.cv import FastLinearClassifierCV, FastLinearRegressorCV
lazy from fastlinear.estimators.guarantees import sdca_guarantee
lazy from fastlinear.estimators.online import OnlineClassifier, OnlineRegressor
lazy from fastlinear.estimators.online_base import regret
lazy from fastlinear.estimators.regressor import FastLinearRegressor
lazy from fastlinear.model.file import load
lazy from fastlinear.model.model import Model
lazy from fastlinear.online.settings import DualAveraging, ProjectedGradient
lazy from fastlinear.solvers.settings import SDCA
lazy from fastlinear.training import train

__all__ = [
    "SDCA",
    "DualAveraging",
    "FastLinearClassifier",
    "FastLinearClassifierCV",
    "FastLinearRegressor",
    "FastLinearRegressorCV",
    "Model",
    "OnlineClassifier",
    "OnlineRegressor",
    "ProjectedGradient",
    "certify",
    "load",
    "regret",
    "sdca_guarantee",
    "train",
]
