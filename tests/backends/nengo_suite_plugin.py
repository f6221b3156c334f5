"""Nengo's pytest plugin, without the reporting hook whose signature pytest 9 rejects."""

from pytest_nengo import *  # noqa: F403

del pytest_report_collectionfinish  # noqa: F821


def load_double_precision(request):
    import nengo_rl

    class DoubleSimulator(nengo_rl.Simulator):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, dtype="float64", **options)

    return DoubleSimulator
