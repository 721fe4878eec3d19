"""Anthropic's Messages API, with the tools of Claude Code and of the `api` agent."""

from tests.support import scripted_api
from tests.support.scripted_api import Error
from tests.support.scripted_model.actions import Call, Say
from tests.support.scripted_model.shown import CACHED, INPUT, OUTPUT, REASONING, Shown

STOPS = {None: None, "length": "max_tokens", "refusal": "refusal"}


class Messages(Shown):
    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def asks_for_summary(self):
        return "create a detailed summary of the conversation" in self.latest

    def shell(self, command):
        return Call("Bash", {"command": command})

    def load(self, skill):
        return Call("Skill", {"skill": skill})

    def read(self, path):
        return Call("Read", {"file_path": path})

    def write(self, path, content):
        return Call("Write", {"file_path": path, "content": content})

    def ask(self, question, options):
        if "AskUserQuestion" not in self.tools:
            return Say(question)
        choices = [{"label": option, "description": option} for option in options]
        asked = {"question": question, "header": "Question", "options": choices, "multiSelect": False}
        return Call("AskUserQuestion", {"questions": [asked]})

    def use_server(self, server, tool, arguments):
        return Call(f"mcp__{server}__{tool}", arguments)

    def overflow(self):
        return Error(400, "prompt is too long: 1200000 tokens > 1000000 maximum")

    def spent_credit(self):
        return Error(400, "Your credit balance is too low to access the Anthropic API.")

    def reply(self, parts, stop):
        blocks = []
        for part in parts:
            if isinstance(part, Call):
                blocks.append(scripted_api.tool_use(part.name, **part.arguments))
            else:
                blocks.append(scripted_api.text(part.text))
        return scripted_api.Reply(blocks, INPUT, OUTPUT + REASONING, CACHED, stop_reason=STOPS[stop])
