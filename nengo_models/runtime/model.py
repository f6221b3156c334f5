"""What the runtime asks of a model's class, and the preprocessing of observations."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import nengo
from numpy.typing import NDArray

if TYPE_CHECKING:
    from nengo_rl.runtime.config import RunConfig


class Model:
    """Base of the values of the setting `model`: each `Controller`, and the baselines' runners.

    Attributes:
        parts: Classes whose settings the model has too. It receives them as `**settings`.
        presets: Named sets of values, for the setting `preset`.
        run_defaults: Other defaults for a configuration, such as that of `dt`.
    """

    parts: ClassVar[tuple[type, ...]] = ()
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    run_defaults: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def check_config(cls, config: RunConfig) -> None:
        """Raise a ValueError for an invalid combination of settings."""

    @classmethod
    def summarize_metrics(cls, columns: Mapping[str, NDArray]) -> Mapping[str, float | None]:
        """Return entries for summary.json, from the history's columns for some episodes."""
        return {}


class Preprocessor:
    """Base of the values of the setting `observation`. This class leaves observations unchanged.

    Args:
        env: The environment before wrapping.
        arrays: The result of `export_arrays`, from a checkpoint.
    """

    needs_images: ClassVar[bool] = False
    needs_training = False
    estimator: Any = None

    def __init__(self, config: RunConfig, env: gym.Env, arrays: Mapping[str, NDArray] | None) -> None:
        pass

    @classmethod
    def check_config(cls, config: RunConfig) -> None:
        """Raise a ValueError for an invalid combination of settings."""

    def wrap_environment(self, env: gym.Env) -> gym.Env:
        return env

    def create_network(self) -> nengo.Network | None:
        """Return a network with `input` and `output` that goes between the environment and the controller."""
        return None

    def train_estimator(self, env: gym.Env, report_activity: Callable[[str], None]) -> None:
        """Clear `needs_training`. `report_activity` is called often, and can raise to abort."""

    def export_arrays(self) -> Mapping[str, NDArray]:
        return {}

    def create_summary(self) -> Mapping[str, Any]:
        """Return entries for summary.json."""
        return {}
