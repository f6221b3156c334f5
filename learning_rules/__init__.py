"""Online learning rules, each a `LearningRuleType` with a registered builder."""

from nengo_rl.learning_rules.actor_critic import ActorCriticRule, ThesisActorCritic, TraceActorCritic
from nengo_rl.learning_rules.replay import ReplayRule
from nengo_rl.learning_rules.successor import SuccessorRule

__all__ = ["ActorCriticRule", "ReplayRule", "SuccessorRule", "ThesisActorCritic", "TraceActorCritic"]
