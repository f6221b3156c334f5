"""Local learning rules, each a `LearningRuleType` with a registered builder."""

from nengo_rl.learning_rules.actor_critic import ActorCriticRule, ThesisActorCritic, TraceActorCritic

__all__ = ["ActorCriticRule", "ThesisActorCritic", "TraceActorCritic"]
