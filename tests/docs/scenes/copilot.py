"""The real Copilot CLI. A scripted provider stands in for GitHub's models and for the reader's own."""

from tests.docs.scenes.agents import log_in_to


def install_copilot(reader):
    model = log_in_to(reader, "copilot")
    reader.tested_elsewhere["npm install -g @github/copilot"] = ".ci/install-agents"
    reader.replacements["http://localhost:11434"] = model.url


SCENE = {"GitHub Copilot CLI": install_copilot}
