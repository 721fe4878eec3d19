"""A suite that needs a judge, and a scripted gateway."""

import json

from tests.docs.scenes.grading import judge_the_cases
from tests.llm.test_gateway import ChatHandler, completion
from tests.support.scripted_judge import rulings


def answer(request):
    return completion(json.dumps(rulings(request.body["messages"][1]["content"])))


def start_a_gateway(reader):
    server = reader.serve(answer)
    server.RequestHandlerClass = ChatHandler
    reader.replacements["https://gateway.example.com"] = server.url


SCENE = {"Choosing the judge": judge_the_cases, "A gateway": start_a_gateway}
