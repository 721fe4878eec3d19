"""The chat completions API, with the tools of Copilot CLI."""

import re

from tests.support.scripted_model.actions import Call, Say
from tests.support.scripted_model.chat import Chat


class CopilotChat(Chat):
    @staticmethod
    def is_asked_by(body):
        return "You are the GitHub Copilot CLI" in str(body["messages"][0])

    @property
    def asks_for_summary(self):
        return "create a detailed summary of the conversation" in self.latest

    def _absolute(self, path):
        folder = re.search(r"Current working directory: (.*)", self.text)[1]
        return f"{folder}/{path}"

    def load(self, skill):
        return Call("skill", {"skill": skill})

    def read(self, path):
        return Call("view", {"path": self._absolute(path)})

    def write(self, path, content):
        return Call("create", {"path": self._absolute(path), "file_text": content})

    def ask(self, question, options):
        if "ask_user" not in self.tools:
            return Say(question)
        return Call("ask_user", {"question": question, "choices": list(options)})

    def use_server(self, server, tool, arguments):
        return Call(f"{server}-{tool}", arguments)
