"""The real Codex, Gemini CLI and OpenCode, on a scripted model."""

from tests.docs.scenes.agents import log_in_to
from tests.support.real_agents import MODELS


def install_the_agents(reader):
    log_in_to(reader, "codex", "gemini", "opencode")
    reader.tested_elsewhere["npm install -g @openai/codex"] = ".ci/install-agents"
    reader.replacements["PROVIDER/MODEL"] = MODELS["opencode"]


SCENE = {"Codex, Gemini CLI and OpenCode": install_the_agents}
