"""Regularised linear models, trained fast and proved with a duality gap."""

lazy from fastlinear.estimators.certificates import certify
lazy from fastlinear.estimators.classifier import FastLinearClassifier
lazy from fastlinear.estimators.cv import FastLinearClassifierCV, FastLinearRegressorCV
lazy from fastlinear.estimators.regressor import FastLinearRegressor

__all__ = [
    "FastLinearClassifier",
    "FastLinearClassifierCV",
    "FastLinearRegressor",
    "FastLinearRegressorCV",
    "certify",
]
