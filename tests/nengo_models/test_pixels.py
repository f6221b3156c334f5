import gymnasium as gym
import nengo
import numpy as np
import pytest

from nengo_rl import Agent
from nengo_rl.envs.pixels import observe_frames

from environments import SamplingEnv
from helpers import PONG, call_cli, get_cli_error, mark_extra, read_summary

pytestmark = mark_extra("cv2")
PIXELS = ["--observation", "pixels"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pixels")
    samples = ["--regressor-samples", 2500, "--regressor-validation-samples", 500]
    call_cli("train", "CartPole-v1", *PIXELS, *samples, "--max-steps", 2000, "--output-directory", directory)
    return directory


def test_regressor_estimates_every_variable_and_the_agent_learns(run):
    summary = read_summary(run)
    assert len(summary["regressor"]["r_squared"]) == 4
    assert min(summary["regressor"]["r_squared"]) > 0.9
    assert Agent.load(run).evaluate(3).mean() > 50


def test_actions_do_not_depend_on_the_state_vector(run):
    def train_agent(transform):
        def create_environment():
            return gym.wrappers.TransformObservation(gym.make("CartPole-v1", render_mode="rgb_array"), transform, None)

        agent = Agent(create_environment, observation="pixels", regressor_path=str(run))
        agent.train(200)
        return agent.state["weights"]

    visible = train_agent(np.copy)
    assert visible.any()
    np.testing.assert_array_equal(train_agent(lambda observation: np.full_like(observation, np.nan)), visible)


def test_spiking_regressor_is_part_of_the_network_and_tracks_the_state(run):
    from nengo_rl.encoders.images.spiking import score_spiking_regressor
    from nengo_rl.pixels import collect_samples

    agent = Agent("CartPole-v1", observation="pixels", regressor_path=str(run), spiking_regressor=True)
    agent.train(50)
    assert len(agent._runner.simulator.host_operators) == 1
    assert {type(ensemble.neuron_type) for ensemble in agent.network.preprocessor.all_ensembles} == {
        nengo.SpikingRectifiedLinear
    }
    samples = collect_samples(agent.env.env, 200, 5, lambda: None)
    assert min(score_spiking_regressor(agent.regressor, samples, 5000, 0.05)["r_squared"]) > 0.8


def test_samples_rebuild_the_stacks_that_the_agent_observes():
    from nengo_rl.pixels import collect_samples

    stacks = []
    env = observe_frames(gym.make("CartPole-v1", render_mode="rgb_array"))
    recording = gym.wrappers.TransformObservation(env, lambda x: stacks.append(x["frames"].copy()) or x, None)
    samples = collect_samples(recording, 80, 0, lambda: None)
    assert len(np.unique(samples.stacks[:, 0][samples.stacks[:, 0] == samples.stacks[:, -1]])) > 1
    np.testing.assert_array_equal(samples.frames[samples.stacks], stacks)


def test_interrupted_regressor_training_is_repeated(tmp_path):
    agent = Agent(
        "CartPole-v1",
        observation="pixels",
        regressor_variant="thesis",
        regressor_samples=64,
        regressor_validation_samples=32,
    )
    agent.train(10, on_progress=lambda: agent.activity == "Training the regressor")
    agent.save(tmp_path / "agent.npz")
    assert (agent.step_count, agent.regressor.report) == (0, {})
    resumed = Agent.load(tmp_path / "agent.npz")
    resumed.train(10)
    assert (resumed.step_count, resumed.regressor.report["validation_samples"]) == (10, 32)


@pytest.mark.parametrize(("image_encoder", "encoder"), [("cnn", "grid"), ("ssp-layer", "ssp"), ("ssp-layer", "grid")])
def test_art_critic_trains_its_convolutions_on_image_observations(image_encoder, encoder):
    env = SamplingEnv(gym.spaces.Box(0, 255, (30, 40, 3), np.uint8))
    agent = Agent(env, model="art-critic", observation="pixels", image_encoder=image_encoder, encoder=encoder)
    initial = agent.state["weight_0"]
    agent.train(10)
    assert initial.shape == (8, 8, 4, 32)
    assert np.abs(agent.state["weight_0"] - initial).max() > 1e-5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["CartPole-v1", *PIXELS, "--image-encoder", "cnn"], "supported are actor-critic with"),
        ([PONG, *PIXELS, "--model", "stqn"], "supported are actor-critic with"),
        (["CartPole-v1", "--image-encoder", "cnn"], "no effect with observation='state'"),
        (["CartPole-v1", *PIXELS, "--regressor-path", "missing"], "missing"),
    ],
)
def test_unsupported_input_is_refused_before_any_work(tmp_path, arguments, message):
    assert message in get_cli_error("train", *arguments, "--output-directory", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_unsuitable_environments_are_refused(run):
    with pytest.raises(ValueError, match="render_mode='rgb_array'"):
        Agent(SamplingEnv(), observation="pixels")
    with pytest.raises(ValueError, match="needs labels"):
        Agent(SamplingEnv(gym.spaces.Box(0, 255, (30, 40), np.uint8)), observation="pixels")
    with pytest.raises(ValueError, match=r"\(8, 4\).*\(12, 6\)"):
        Agent("Acrobot-v1", observation="pixels", regressor_path=str(run))
