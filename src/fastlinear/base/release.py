"""The release's number, which a source tree that was never installed knows too."""

VERSION = "0.1.0"


def version() -> str:
    return VERSION
