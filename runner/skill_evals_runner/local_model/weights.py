"""From a model's name to a GGUF file on this machine."""

import fnmatch
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from skill_evals_runner.data import digest
from skill_evals_runner.job import AgentError
from skill_evals_runner.processes.environment import at_home

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_USUAL_QUANTIZATIONS = ("q4_k_m", "q8_0", "")
_DESCRIPTION = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def find_weights(model: str) -> Path:
    """The GGUF file for a path or a Hugging Face name, downloaded and converted if need be."""
    path = at_home(model)
    if path.is_file():
        return path
    if path.is_dir():
        return _in_folder(path, None)
    name = _HUB_NAME.fullmatch(model)
    if not name or name[1].lower().endswith(".gguf"):
        raise AgentError("model", f"{model}: no such file. Give a GGUF file, or a Hugging Face name as OWNER/NAME.")
    return _in_folder(_download(name[1], name[2]), name[2])


def choose_gguf(files: Sequence[str], quantization: str | None) -> list[str]:
    """The file to load, then its other shards. Empty if there is no GGUF file at all."""
    models = sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file.lower())
    preferences = (quantization.lower(),) if quantization else _USUAL_QUANTIZATIONS
    for wanted in preferences:
        # On word boundaries, so that F16 is not BF16.
        pattern = rf"(?<![a-z]){re.escape(wanted)}"
        if found := [file for file in models if re.search(pattern, file.lower())]:
            first = min(found, key=lambda file: len(_SHARD.sub("", file)))
            return [file for file in found if _SHARD.sub("", file) == _SHARD.sub("", first)]
    if quantization:
        raise AgentError("model", f"No GGUF file matches {quantization}. There are: {', '.join(models) or 'none'}.")
    return []


def _in_folder(folder: Path, quantization: str | None) -> Path:
    files = [path.relative_to(folder).as_posix() for path in folder.rglob("*.gguf")]
    chosen = choose_gguf(files, quantization)
    return folder / chosen[0] if chosen else _converted(folder)


def _download(repository: str, quantization: str | None) -> Path:
    """The folder of a model from Hugging Face, which is downloaded once.

    It is never refreshed, since a model that changed by itself would look like a change in the skill.
    """
    import httpx2
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    record = hub.cached_assets_path("skill-lift", repository, quantization or "default") / "snapshot.txt"
    if record.is_file():
        folder = Path(record.read_text(encoding="utf-8"))
        if folder.is_dir():
            return folder
    hub.logging.set_verbosity(logging.ERROR)
    if not sys.stderr.isatty():
        disable_progress_bars()

    def fetch(names: Iterable[str]) -> Path:
        """Download the files and return their folder. One by one, as some mirrors cannot serve a snapshot."""
        folders = [Path(hub.hf_hub_download(repository, name)).parents[name.count("/")] for name in names]
        if not folders:
            raise ValueError("It holds no model.")
        return folders[-1]

    try:
        listed = hub.list_repo_files(repository)
        files = choose_gguf(listed, quantization)
        print(f"Downloading {repository}, once.", file=sys.stderr)
        if not files:
            from skill_evals_runner.local_model.convert import read_config

            read_config(fetch(name for name in listed if name in _DESCRIPTION))
        folder = fetch(files or fnmatch.filter(listed, "model*.safetensors"))
    except (OSError, ValueError, httpx2.HTTPError) as error:
        reason = str(error).strip().partition("\n")[0]
        advice = "Check the name and the connection, or give a GGUF file."
        raise AgentError("model", f"Could not download {repository} from Hugging Face: {reason} {advice}") from error
    record.write_text(str(folder), encoding="utf-8")
    return folder


def _converted(folder: Path) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    sources = [path for path in sorted(folder.resolve().iterdir()) if path.is_file()]
    key = digest(*(f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}" for path in sources))
    target = cached_assets_path("skill-lift", "converted", key) / "model-Q8_0.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            from skill_evals_runner.local_model.convert import convert

            partial = target.with_suffix(".part")
            convert(folder, partial)
            partial.replace(target)
    return target
