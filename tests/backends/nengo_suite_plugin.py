"""Nengo's pytest plugin, without the reporting hook whose signature pytest 9 rejects."""

from pytest_nengo import *  # noqa: F403

del pytest_report_collectionfinish  # noqa: F821
