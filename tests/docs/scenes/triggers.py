"""An agent that chooses a skill by its description, a model that proposes descriptions, and a neighbour."""

from tests.docs.tea_shop import use_agent
from tests.support.scripted_judge import structured

# A description attracts a request if it has a phrase of this table, and the request has one of that phrase's words.
CHOOSER = """
import re
ATTRACTS = {
    "we sell": ["sell"],
    "we are open": ["Sunday"],
    "brew": ["steep", "water"],
    "cakes": ["cake"],
    "any question": ["sell", "Sunday", "steep", "water", "cake"],
}
phrases = [phrase for phrase, words in ATTRACTS.items() if any(word in prompt for word in words)]
descriptions = {name: re.search("description:(.*)", text, re.S)[1].split("---")[0] for name, text in skills.items()}
fitting = [name for name, text in descriptions.items() if any(phrase in text for phrase in phrases)]
emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=0.01)
if fitting:
    emit(type="skill_load", skill=max(fitting))
print("Gladly.")
"""
PROPOSALS = [
    "Use for our tea shop: what we sell, when we are open, and how to brew our teas.",
    "Helps the customers of a tea shop.",
]


def script_the_models(reader):
    use_agent(reader.project, CHOOSER)
    proposal = {"diagnosis": "It does not mention brewing.", "descriptions": PROPOSALS}
    reader.project.use_api(reader.serve(lambda request: structured(request, proposal)))


def add_a_neighbour(reader):
    queries = {"Can I order a cake for Saturday?": True, "Which cakes do you sell?": True}
    reader.project.skill("cakes", body="We bake to order.", description="Takes orders for cakes.", queries=queries)


SCENE = {"Tuning a description": script_the_models, "Neighbours": add_a_neighbour}
