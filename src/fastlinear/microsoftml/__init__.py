"""The front door for MicrosoftML scripts."""
