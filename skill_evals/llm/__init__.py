"""The models that skill-lift itself consults. `open_model` picks one, and `ask` gets a checked reply from it."""

from skill_evals.llm.asking import ask
from skill_evals.llm.backends import backend_name, model_name, open_model
from skill_evals.llm.base import InvalidReply, Media, Meter, Model, Question

__all__ = ["InvalidReply", "Media", "Meter", "Model", "Question", "ask", "backend_name", "model_name", "open_model"]
