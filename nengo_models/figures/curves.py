"""Learning curves."""

from matplotlib.axes import Axes

from nengo_rl.figures.axes import resolve_axes
from nengo_rl.runtime.history import SOLVED_WINDOW, History, compute_running_mean

MAX_POINT_COUNT = 20_000


def plot_learning_curve(
    history: History, threshold: float | None = None, *, title: str | None = None, axes: Axes | None = None
) -> Axes:
    """Plot each episode's return and the running mean against environment steps."""
    axes = resolve_axes(axes)
    shown = slice(None, None, len(history) // MAX_POINT_COUNT + 1)
    steps, returns = history.steps, history.returns
    axes.plot(steps[shown], returns[shown], ".", markersize=3, alpha=0.4, label="Episode")
    axes.plot(
        steps[shown], compute_running_mean(returns, SOLVED_WINDOW)[shown], label=f"Mean of {SOLVED_WINDOW} episodes"
    )
    if threshold is not None:
        axes.axhline(threshold, color="gray", linestyle="--", label="Threshold")
    axes.set(xlabel="Environment steps", ylabel="Return")
    axes.set_title(title or "", parse_math=False)
    axes.legend(loc="lower right")
    return axes
