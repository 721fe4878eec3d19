"""The models that skill-lift itself consults. `open_model` picks one, and `ask` gets a checked reply from it."""

from skill_evals.llm.asking import ask
from skill_evals.llm.base import Media, Meter, Model, Question, Unusable
from skill_evals.llm.choice import backend_name, model_name, open_model

__all__ = ["Media", "Meter", "Model", "Question", "Unusable", "ask", "backend_name", "model_name", "open_model"]
