import signal


def pytest_configure():
    # A shell's background jobs ignore Ctrl-C, and so would every process that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
