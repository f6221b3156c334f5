"""What the circuit model has learned, and spikes that are recorded after training."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.curves import draw_mean
from nengo_rl.benchmarks.reports.report import Section
from nengo_rl.benchmarks.reports.results import Groups, Result
from nengo_rl.benchmarks.reports.tables import Row
from nengo_rl.benchmarks.reports.water_maze import CRITERION_TRIALS, find_criterion_trial
from nengo_rl.figures.recordings import compute_event_average
from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.targets import find_populations

MAZE, CARTPOLE, CONDITIONING = "nengo_rl/WaterMaze-v0", "CartPole-v1", "nengo_rl/Conditioning-v0"
DOPAMINE = "dopamine.neurons"
RECORDED_EPISODES, RECORDED_TRIALS = 3, 24
# In environment steps from the reward's time. The cue starts at -5, after at least 10 steps without it.
EVENT_WINDOW, TONIC_OFFSETS, RESPONSE_OFFSETS = (-10, 6), range(-10, -5), range(2)


def summarize_maze(agent: Agent) -> Row:
    latencies, shortest = (agent.history.columns.get(name, np.zeros(0)) for name in ("latency", "shortest_latency"))
    last = slice(-CRITERION_TRIALS, None)
    return {
        "trials": len(latencies),
        "criterion_trial": find_criterion_trial(latencies, shortest),
        "last_latency_ratio": latencies[last].sum() / shortest[last].sum() if len(latencies) else None,
        "largest_weight": max(float(np.abs(array).max()) for key, array in agent.state.items() if "weights" in key),
    }


def summarize_returns(agent: Agent) -> Row:
    """A run stops once it has reached its `reward_threshold`."""
    return {"episodes": len(agent.history), "steps": agent.step_count, "mean_return": agent.history.mean_return}


def measure_rates(agent: Agent) -> list[Row]:
    """Return each population's mean rate, and the mean over the cells and steps with at least one spike."""
    targets = list(find_populations(agent.network.controller))
    recording = agent.record(targets, RECORDED_EPISODES)
    rates = {target: recording.get_rows(target) / recording.step_duration for target in targets}
    return [
        {"population": target, "mean_rate": rows.mean(), "active_rate": rows.sum() / max(np.count_nonzero(rows), 1)}
        for target, rows in rates.items()
    ]


def record_responses(agent: Agent) -> dict[bool, NDArray]:
    """Return the mean rate of the dopamine neurons in EVENT_WINDOW, by whether the trial has a reward."""
    recording = agent.record(DOPAMINE, RECORDED_TRIALS)
    # The reward is due at the first step after the cue.
    due_rows = [np.flatnonzero(cues[:, 0])[-1] + 1 for cues in recording["observation"]]
    responses = {}
    for is_rewarded in (True, False):
        trials = zip(due_rows, recording["reward"], strict=True)
        events = [np.array([row] if rewards.any() == is_rewarded else [], int) for row, rewards in trials]
        responses[is_rewarded] = compute_event_average(recording, DOPAMINE, events, window=EVENT_WINDOW).mean
    return responses


def collect_responses(agent: Agent) -> dict[str, NDArray]:
    """The unexpected reward is that of an untrained agent with the same seed."""
    with Agent(config=agent.config) as untrained:
        unexpected, trained = record_responses(untrained)[True], record_responses(agent)
    return {"unexpected": unexpected, "predicted": trained[True], "omitted": trained[False]}


def summarize_response(rates: NDArray) -> Row:
    tonic, response = (rates[np.array(x) - EVENT_WINDOW[0]].mean() for x in (TONIC_OFFSETS, RESPONSE_OFFSETS))
    return {"tonic_rate": tonic, "response_rate": response}


def plot_responses(responses: Sequence[Mapping[str, NDArray]]) -> Figure:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes, offsets = figure.subplots(), np.arange(EVENT_WINDOW[0], EVENT_WINDOW[1] + 1)
    for index, name in enumerate(responses[0]):
        draw_mean(axes, offsets, np.array([rates[name] for rates in responses]), index, f"{name} reward", marker=".")
    axes.axvspan(TONIC_OFFSETS.stop - 0.5, -0.5, color="0.92", zorder=0, label=" cue")
    axes.set(xlabel="Steps from the reward's time", ylabel="Dopamine neurons' mean rate (Hz)")
    axes.legend(fontsize=8)
    return figure


def iterate_results(groups: Groups) -> Iterator[tuple[str, str, Result]]:
    for env_id, labels in groups.items():
        yield from ((env_id, label, result) for label, results in labels.items() for result in results)


def create_circuit_sections(groups: Groups) -> Iterator[Section]:
    tables: dict[str, list[Row]] = defaultdict(list)
    responses = []
    for env_id, label, result in iterate_results(groups):
        identity = {"environment": env_id, "label": label, "seed": result.summary["seed"]}
        with Agent.load(result.path) as agent:
            if env_id == MAZE:
                tables["water-maze"].append(identity | summarize_maze(agent))
            elif env_id == CONDITIONING:
                responses.append(collect_responses(agent))
                rows = ({"reward": name} | summarize_response(rates) for name, rates in responses[-1].items())
                tables["dopamine"] += [identity | row for row in rows]
            else:
                tables["cartpole"].append(identity | summarize_returns(agent))
            if (env_id, label) in ((MAZE, "circuit meters"), (CARTPOLE, "circuit")):
                tables["rates"] += [identity | row for row in measure_rates(agent)]
    yield from tables.items()
    yield "dopamine-responses", plot_responses(responses)
