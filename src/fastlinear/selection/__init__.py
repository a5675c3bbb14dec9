"""Folds, metrics, cross-validation and Platt scaling."""
