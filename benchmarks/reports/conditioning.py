"""The TD error at the cue and at the time of the reward, over the trials of conditioning."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.curves import draw_mean
from nengo_rl.benchmarks.reports.report import Section
from nengo_rl.benchmarks.reports.results import Groups
from nengo_rl.benchmarks.reports.tables import Row
from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.config_files import create_config
from nengo_rl.runtime.run_directory import RunDirectory

TARGET = "actor_critic.td_error"
EVENT_FIELDS = ("cue_time", "reward_time")
MARGIN_STEPS = 8  # Shown before the cue and after the reward.
EARLY_TRIALS, LATE_TRIALS, BLOCK_TRIALS = 5, 100, 5


class Trials(NamedTuple):
    """The TD errors of one run, (trials, steps), from MARGIN_STEPS before the cue to as many after the reward."""

    seed: int
    errors: NDArray
    is_rewarded: NDArray
    step_duration: float


def record_trials(config: RunConfig) -> Trials:
    """Train with a recording of the TD error. Training is deterministic, so this repeats the run of `config`."""
    with Agent(config=config, logged_info=list(EVENT_FIELDS)) as agent:
        with agent.record_training(TARGET) as recorder:
            history = agent.train()
        step_duration, is_rewarded = agent.env.get_wrapper_attr("step_duration"), history.returns > 0
    steps = np.round(np.column_stack([history.columns[name] for name in EVENT_FIELDS]) / step_duration).astype(int)
    errors = [
        trial[cue_step - MARGIN_STEPS : reward_step + MARGIN_STEPS + 1, 0]
        for trial, (cue_step, reward_step) in zip(recorder.recording[TARGET], steps, strict=False)
    ]
    return Trials(config.seed, np.array(errors), is_rewarded, step_duration)


def average_trials(trials: Trials, selection: slice, is_rewarded: bool) -> NDArray:
    """Return the mean TD error per step, of the selected trials with or without a reward; NaN if there are none."""
    rows = trials.errors[selection][trials.is_rewarded[selection] == is_rewarded]
    return rows.mean(axis=0) if len(rows) else np.full(rows.shape[1], np.nan)


def average_stages(trials: Trials) -> dict[str, NDArray]:
    return {
        "early": average_trials(trials, slice(EARLY_TRIALS), True),
        "late": average_trials(trials, slice(-LATE_TRIALS, None), True),
        "omitted": average_trials(trials, slice(-LATE_TRIALS, None), False),
    }


def measure_errors(trials: Trials) -> Row:
    events = {"cue": MARGIN_STEPS, "reward": -MARGIN_STEPS - 1}
    stages = average_stages(trials)
    return {f"{stage}_at_{event}": stages[stage][index] for stage in stages for event, index in events.items()}


def plot_errors(conditions: Mapping[str, Sequence[Trials]]) -> Figure:
    """One row per condition: a map of the rewarded trials, the error at both events, and three mean trials."""
    figure = Figure(figsize=(13, 3.4 * len(conditions)), layout="constrained")
    panels = figure.subplots(len(conditions), 3, squeeze=False, sharey="col")
    for (label, runs), (map_axes, trial_axes, time_axes) in zip(conditions.items(), panels, strict=True):
        times = (np.arange(runs[0].errors.shape[1]) - MARGIN_STEPS) * runs[0].step_duration
        starts = np.arange(0, max(min(len(run.errors) for run in runs) - BLOCK_TRIALS, 0) + 1, BLOCK_TRIALS)
        blocks = np.array([[average_trials(run, slice(i, i + BLOCK_TRIALS), True) for i in starts] for run in runs])
        numbers = starts + (BLOCK_TRIALS + 1) / 2
        image = map_axes.pcolormesh(times, numbers, np.nanmean(blocks, axis=0), cmap="RdBu_r", vmin=-0.3, vmax=0.3)
        figure.colorbar(image, ax=map_axes, label="TD error", extend="both")
        map_axes.set(title=label, xlabel="Time from the cue (s)", ylabel="Trial")
        for index, (event, step) in enumerate((("cue", MARGIN_STEPS), ("reward", -MARGIN_STEPS - 1))):
            draw_mean(trial_axes, numbers, blocks[..., step], index, f"at the {event}")
        trial_axes.set(title="Rewarded trials", xlabel="Trial", ylabel="TD error")
        names = f"first {EARLY_TRIALS} trials", f"last {LATE_TRIALS} trials", f"last {LATE_TRIALS}, reward omitted"
        stages = np.array([list(average_stages(run).values()) for run in runs])
        for index, name in enumerate(names):
            if np.isfinite(stages[:, index]).all():
                draw_mean(time_axes, times, stages[:, index], index + 2, name)
        time_axes.set(title="Mean trials", xlabel="Time from the cue (s)", ylabel="TD error")
        for axes in (trial_axes, time_axes):
            axes.axhline(0, color="gray", linewidth=0.5)
            axes.legend(fontsize=8)
    return figure


def create_conditioning_sections(groups: Groups) -> Iterator[Section]:
    (labels,) = groups.values()
    conditions = {
        label: [record_trials(create_config(RunDirectory(result.path).config)) for result in results]
        for label, results in labels.items()
    }
    rows = {label: [measure_errors(trials) for trials in runs] for label, runs in conditions.items()}
    yield "td-error", plot_errors(conditions)
    yield (
        "medians",
        [
            {"label": label} | {name: np.median([row[name] for row in seeds]) for name in seeds[0]}
            for label, seeds in rows.items()
        ],
    )
    yield (
        "seeds",
        [
            {"label": label, "seed": trials.seed} | row
            for label, runs in conditions.items()
            for trials, row in zip(runs, rows[label], strict=True)
        ],
    )
