"""A featuriser with its weights: prediction, evaluation, explanation and the model file."""
