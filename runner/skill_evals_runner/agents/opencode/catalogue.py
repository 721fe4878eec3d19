"""What OpenCode's own catalogue says of a provider: the variables that it reads, and where its models are."""

import json
import os
import re
import secrets
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

import anyio

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.agents.opencode.program import OPENCODE, spare_downloads
from skill_evals_runner.job import AgentError
from skill_evals_runner.processes import process
from skill_evals_runner.processes.environment import child_environment, named_variables
from skill_evals_runner.processes.temporary import temporary_root

_SECONDS = 120
_SETTINGS = {
    "amazon-bedrock": ("AWS_*",),
    "google-vertex": ("GOOGLE_CLOUD_*",),
    "google-vertex-anthropic": ("GOOGLE_CLOUD_*",),
}
"""What the libraries of some providers read beyond the catalogue, such as a profile or a project."""
_HOSTS = {
    "google": ["generativelanguage.googleapis.com"],
    "amazon-bedrock": ["bedrock*.amazonaws.com"],
    "azure": ["*.openai.azure.com"],
    "openai": ["api.openai.com", "chatgpt.com", "auth.openai.com"],
    "togetherai": ["api.together.xyz"],
    "xai": ["api.x.ai"],
    "mistral": ["api.mistral.ai"],
    "cerebras": ["api.cerebras.ai"],
}
"""For providers whose address is in their library, and is not api.PROVIDER.com."""

_entries: dict[str, Record] = {}
"""The entries that this process has asked for. That of a provider which only the user has defined is empty."""


@dataclass(frozen=True)
class Provider:
    """One provider, as the user's configuration and the catalogue describe it together."""

    name: str
    configured: Record

    async def look_up(self) -> None:
        """Fetch its entry, once in a process. There is no need if the configuration gives its address and key."""
        is_complete = self.configured.get("options", {}).keys() >= {"baseURL", "apiKey"}
        if not is_complete and self.name not in _entries:
            _entries[self.name] = await _ask_opencode(self.name)

    @property
    def key_names(self) -> list[str]:
        """The variables in which OpenCode looks for its login."""
        described = _entries.get(self.name, {}) | self.configured
        return list(described.get("env", ()))

    def variables(self, *, has_saved_login: bool) -> dict[str, str]:
        """The user's variables that a run needs for this provider."""
        names = self.key_names
        # A lone variable is the key, and the last place where OpenCode looks. It may be as mighty as GITHUB_TOKEN.
        if len(names) == 1 and (has_saved_login or self.configured.get("options", {}).get("apiKey")):
            names = []
        return named_variables([*names, *_SETTINGS.get(self.name, ()), self._url_variable])

    @property
    def base_url(self) -> str | None:
        """The address that the user has chosen, if any."""
        return self.configured.get("options", {}).get("baseURL") or os.environ.get(self._url_variable)

    @property
    def _url_variable(self) -> str:
        return re.sub(r"\W", "_", self.name).upper() + "_BASE_URL"

    def hosts(self) -> list[str]:
        if self.base_url:
            return [self.base_url]
        urls = {model["api"]["url"] for model in _entries.get(self.name, {}).get("models", {}).values()}
        urls.add(self.configured.get("api", ""))
        listed = sorted(os.path.expandvars(url) for url in urls if url)
        return [*_HOSTS.get(self.name, [f"api.{self.name}.com"]), *listed]


async def _ask_opencode(provider: str) -> Record:
    """The catalogue's entry, from an OpenCode that has no login. Only its server gives one as data."""
    import httpx2

    with socket.create_server(("127.0.0.1", 0)) as trial:
        port = trial.getsockname()[1]
    password = secrets.token_hex(16)
    with tempfile.TemporaryDirectory(dir=temporary_root()) as folder:
        home = Path(folder)
        spare_downloads(home)
        env = child_environment() | headless.scratch_variables(home) | dict(OPENCODE.switches)
        env["OPENCODE_SERVER_PASSWORD"] = password
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"enabled_providers": [provider], "snapshot": False})
        argv = [OPENCODE.locate(), "serve", "--pure", "--hostname", "127.0.0.1", "--port", str(port)]
        client = httpx2.AsyncClient(auth=("opencode", password), timeout=None, trust_env=False)
        async with process.start(argv, cwd=home, env=env) as server, client:
            try:
                with anyio.fail_after(_SECONDS):
                    async for line in server.lines():
                        if "listening" in line:
                            reply = await client.get(f"http://127.0.0.1:{port}/provider")
                            listed = reply.raise_for_status().json()["all"]
                            return next((dict(entry) for entry in listed if entry["id"] == provider), {})
                said = server.stderr.strip()[-500:]
            except (httpx2.HTTPError, TimeoutError, ValueError, KeyError) as error:
                said = repr(error)
    raise AgentError("unavailable", f"`opencode serve` did not give its list of providers: {said}")
