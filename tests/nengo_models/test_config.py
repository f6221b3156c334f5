import pytest

from nengo_rl import ActorCriticConfig
from nengo_rl.benchmarks.reports.settings_tables import MARKER, format_tables
from nengo_rl.runtime.config import MODELS
from nengo_rl.runtime.config_files import create_config, format_config

from helpers import ROOT

TEXT = 'env_id = "CartPole-v1"\npreset = "thesis"\ncritic_rate = 1  # café\n\n[env_kwargs]\nmax_episode_steps = 9\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("critic_rat = 0.1", "unknown key 'critic_rat'; the nearest valid key is 'critic_rate'"),
        ("max-steps = 5", "nearest valid key is 'max_steps'"),
        ('neuron_count = "many"', "neuron_count = 'many'"),
        ("neuron_count = true", "neuron_count = True"),
        ("actor_rate = nan", "actor_rate = nan.*finite"),
        ("discount = 1.5", "discount = 1.5"),
        ("observation_scale = [1, inf]", "observation_scale.1"),
        ("neuron_count = 2_000_000", "1000000"),
        ('model = "stqn"\npreset = "thesis"', "unknown preset 'thesis'"),
        ('model = "sarsa"', "unknown model 'sarsa'"),
        ("dt = 0.03", "integer multiple of dt=0.03"),
        ('neuron_type = "LIF"\ndt = 0.05', "use ExactLIF"),
        ("seed = ", "not valid TOML.*line 1"),
    ],
)
def test_invalid_file_names_the_key(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text + "\n")
    with pytest.raises(ValueError, match=message):
        create_config(tmp_path / "config.toml")


@pytest.mark.parametrize(
    "content", [TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode()], ids=["byte-order mark", "CRLF"]
)
def test_windows_files_equal_clean_ones(tmp_path, content):
    (tmp_path / "config.toml").write_bytes(content)
    expected = ActorCriticConfig(
        env_id="CartPole-v1", preset="thesis", critic_rate=1, env_kwargs={"max_episode_steps": 9}
    )
    assert create_config(tmp_path / "config.toml").model_dump() == expected.model_dump()


def test_flags_override_the_file_which_overrides_the_preset():
    config = create_config({"critic_rate": 0.3, "actor_rate": 0.3}, preset="thesis", actor_rate=0.1)
    assert (config.critic_rate, config.actor_rate, config.discount) == (0.3, 0.1, 0.94)
    assert create_config(config, preset="default").model_dump() == ActorCriticConfig().model_dump()


@pytest.mark.parametrize("model", MODELS.names)
def test_written_file_repeats_the_configuration(tmp_path, model):
    config = create_config(model=model, wrappers=["a:B", {"entry_point": "c:D", "kwargs": {"e": [1]}}])
    (tmp_path / "config.toml").write_text(format_config(config))
    assert create_config(tmp_path / "config.toml").model_dump() == config.model_dump()


def test_reference_tables_are_current():
    assert (ROOT / "docs/configuration.md").read_text().partition(MARKER)[2] == format_tables()
