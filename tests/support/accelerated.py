"""Reads the report of `accelerate` as a user sees it."""

import collections
import re

_ROW = re.compile(r"^  (\w+\.linalg\.\w+(?:, \w+)*) +([\d,]+) +[\d.]+ +(.*)$", re.MULTILINE)


def _calls(table):
    calls = collections.Counter()
    for function, count, _ in _ROW.findall(table):
        calls[function] += int(count.replace(",", ""))
    return dict(calls)


def served(report):
    """The number of calls by function."""
    return _calls(str(report).partition("Passed on")[0])


def passed_on(report):
    return _calls(str(report).partition("Passed on")[2])


def details(report):
    """Where the calls were served, and why they were passed on."""
    return [detail for _, _, detail in _ROW.findall(str(report))]
