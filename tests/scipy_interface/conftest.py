# Importing SciPy's tests uses these, and unknown markers are errors here.
SCIPYS_MARKERS = (
    "array_api_backends",
    "fail_slow",
    "parallel_threads_limit",
    "skip_xp_backends",
    "slow",
    "thread_unsafe",
    "xfail_on_32bit",
    "xslow",
)


def pytest_configure(config):
    for marker in SCIPYS_MARKERS:
        config.addinivalue_line("markers", f"{marker}: one of SciPy's own")
