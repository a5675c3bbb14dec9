"""Regularised linear models, trained fast and proved with a duality gap."""
