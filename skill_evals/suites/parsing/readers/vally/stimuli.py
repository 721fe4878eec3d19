"""The stimuli of one Vally file, as cases."""

import re
from collections.abc import Iterator
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import NOTES, as_list, nearest, normal, quoted
from skill_evals.suites.parsing.lost_keys import HOLDS_CONTEXT, HOLDS_FILES
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.readers.vally import values
from skill_evals.suites.parsing.readers.vally.environments import ENVIRONMENTS, NamedEnvironments
from skill_evals.suites.parsing.readers.vally.graders import GraderReader
from skill_evals.suites.parsing.readers.vally.params import Params
from skill_evals.suites.parsing.readers.vally.references import hides_an_input, solution
from skill_evals.suites.parsing.readers.vally.values import Mapping
from skill_evals.suites.parsing.written.suite import PARTIAL_SOLUTION, REASON, REPLACES, SKIPPED, SOURCE, WITH_SKILLS
from skill_evals.wording import brief

_SHARED_KEYS = ("name", "tags", "grading_environment", *ENVIRONMENTS)
_TOP_KEYS = (*_SHARED_KEYS, "description", "version", "type", "defaults", "config", "stimuli", "scoring")
_WITHOUT_AN_EQUAL = ("attachments", "simulation", "supported_executors")
_STIMULUS_KEYS = (
    *_SHARED_KEYS, *_WITHOUT_AN_EQUAL, "prompt", "turns", "artifacts", "graders", "rubric", "constraints",
    "golden_patch", "golden_trajectory", "golden_custom_metrics", "golden_command", "expect_activation",
)  # fmt: skip
_ENVIRONMENT_KEYS = ("files", "commands", "commandTimeout", "env", "mcpServers", "skills")
_NO_PART_OF_A_RUN = ("name", "tags", "artifacts", *NOTES)
_DEADLINES = ("max_duration", "max_agent_duration")
_NOT_ENFORCED = ("max_turns", "max_tokens")
"""Constraints that Vally accepts, and does nothing with."""
_FLAGS = {"runs": "--runs", "model": "--model", "executor": "--agent", "judge_model": "--judge-model"}
_TAG = re.compile(r"[^,{\[\n]{1,60}")


class EvalFile:
    """One eval.yaml. What it sets at its top is laid under each stimulus."""

    def __init__(self, document: Mapping, params: Params, named: NamedEnvironments, log: ProblemLog) -> None:
        self._document = document
        self._params = params
        self._named = named
        self._log = log
        self._folder = log.file.parent
        self._defaults = values.mapping(document, "defaults") or values.mapping(document, "config")
        self._scoring = values.mapping(document, "scoring")

    def cases(self) -> list[Mapping]:
        """The cases that can be read. Each stimulus that gives none has an error in the log."""
        self._warn_of_settings()
        lost = _lost_keys(self._document, _TOP_KEYS, self._log)
        cases = []
        for position, stimulus in enumerate(values.listed(self._document, "stimuli"), 1):
            name = stimulus.get("name") if isinstance(stimulus, dict) else None
            id = name if isinstance(name, str | int) else position
            log = self._log.at("case", id)
            try:
                if not isinstance(stimulus, dict):
                    raise InputError(f"must be an object with a `prompt`, not {brief(stimulus)}")
                cases.append({"id": id, SOURCE: self._log.file} | self._case(stimulus, lost, log))
            except InputError as error:
                log.error(str(error))
        return cases

    def _warn_of_settings(self) -> None:
        ignored = [key for key in self._defaults if key != "timeout"]
        flags = [_FLAGS[key] for key in ignored if key in _FLAGS]
        if "threshold" in self._scoring:
            ignored.append("threshold")
            flags.append("the setting `min_pass_rate`")
        if ignored:
            advice = f"; use {', '.join(flags)}" if flags else ""
            self._log.warn(f"these settings are ignored: {quoted(ignored)}{advice}", kind="Vally's settings")

    def _case(self, stimulus: Mapping, lost_at_top: list[str], log: ProblemLog) -> Mapping:
        lost = [*lost_at_top, *_lost_keys(stimulus, _STIMULUS_KEYS, log)]
        lost += [key for key in _WITHOUT_AN_EQUAL if stimulus.get(key)]
        messages = values.texts(stimulus, "turns") or [values.text(stimulus, "prompt")]
        turns = [{"prompt": message} for message in messages]
        if unfilled := self._unfilled(stimulus):
            return {"turns": turns, "activation": "auto", SKIPPED: unfilled}
        holders = (self._document, stimulus)
        hides_files = any(values.mapping(holder, "grading_environment").get("files") for holder in holders)
        graders = GraderReader(stimulus, len(messages), values.mapping(self._scoring, "weights"), hides_files)
        constraints = values.mapping(stimulus, "constraints")
        tags = values.mapping(self._document, "tags") | values.mapping(stimulus, "tags")
        # An executor of the repository's own may take its instructions from a tag.
        lost += [f"tags.{key}" for key in tags if normal(key) == "system_prompt"]
        environments = list(map(self._named.of, holders))
        for environment in environments:
            lost += _lost_from(environment)
        case = {
            "turns": turns,
            "activation": "auto",
            "tags": list(_tags(tags)),
            "limits": {"seconds": self._deadline(constraints)},
            "assertions": [*graders.assertions(), *_unchecked(constraints, log)],
            **_needs(environments),
        }
        if not values.flag(stimulus, "expect_activation", True):
            case["should_trigger"] = False
        try:
            case["solution"] = solution(stimulus, self._folder)
        except InputError as error:
            log.warn(f"{error}, so `audit` does without it", kind="unusable solution")
        if case.get("solution") and not case["solution"]["answer"] and graders.want_an_answer():
            case[PARTIAL_SOLUTION] = True
            message = "its reference gives no answer to grade, so `audit` does without it; add a `golden_trajectory`"
            log.warn(message, kind="solution without an answer")
        if lost:
            case[SKIPPED] = f"skill-lift has nothing like its {quoted(dict.fromkeys(lost))}"
        elif hides_an_input(holders, environments, self._folder):
            case[SKIPPED] = "a folder in its `files` holds a file of `grading_environment`, which no agent is given"
        return case

    def _unfilled(self, stimulus: Mapping) -> str | None:
        """Why the stimulus cannot be read, if a parameter is left in what makes its case."""
        shared = [self._document.get(key) for key in ENVIRONMENTS]
        own = [value for key, value in stimulus.items() if key not in _NO_PART_OF_A_RUN]
        return self._params.why_unfilled(shared, own, self._defaults.get("timeout"), self._scoring.get("weights"))

    def _deadline(self, constraints: Mapping) -> float | None:
        whole_run, working = (values.seconds(constraints, key) for key in _DEADLINES)
        whole_run = whole_run or values.seconds(self._defaults, "timeout")
        return min(filter(None, [whole_run, working]), default=None)


def _lost_keys(holder: Mapping, known: tuple[str, ...], log: ProblemLog) -> list[str]:
    """The keys that Vally does not have, and that seem to hold an input. Any other such key is warned of."""
    lost = []
    for key, value in holder.items():
        if key in known or key in NOTES or key.startswith(("$", "_", "x-")) or value in (None, "", [], {}):
            continue
        if close := nearest(key, known):
            raise InputError(f"Vally has no key {quoted([key])}; did you mean `{close}`?")
        name = normal(key)
        if name in ("files", "setup") or HOLDS_FILES.search(name) or HOLDS_CONTEXT.search(name):
            lost.append(key)
        else:
            log.warn(f"{quoted([key])} is not understood, and is ignored")
    return lost


def _lost_from(environment: Mapping) -> Iterator[str]:
    """The keys of an environment that change what is tested, and that no key of ours can stand for."""
    yield from (f"environment.{key}" for key in environment if key not in _ENVIRONMENT_KEYS and environment[key])
    if not all(map(_is_in_run_folder, values.objects(environment, "files"))):
        yield "dest_root"
    servers = values.mapping(environment, "mcpServers")
    yield from (f"mcpServers.{name}.cwd" for name in servers if values.mapping(servers, name).get("cwd"))


def _is_in_run_folder(file: Mapping) -> bool:
    return file.get("dest_root") in (None, "workdir")


def _needs(environments: list[Mapping]) -> Mapping:
    """The keys of a case that stand for these environments, each laid over the one before."""
    files = []
    commands: list[str] = []
    skills: list[str] = []
    variables: Mapping = {}
    servers: Mapping = {}
    for environment in environments:
        for file in filter(_is_in_run_folder, values.objects(environment, "files")):
            try:
                files.append({"source": values.text(file, "src"), "path": values.text(file, "dest"), REPLACES: True})
            except InputError as error:
                raise InputError(f"an entry of `files`: {error}") from error
        commands += values.texts(environment, "commands")
        skills += values.texts(environment, "skills")
        variables |= values.mapping(environment, "env")
        servers |= values.mapping(environment, "mcpServers")
    needs: Mapping = {"files": files, "env": variables, WITH_SKILLS: skills}
    if commands:
        # Each has a shell of its own that starts in the run folder, and the first to fail ends the set-up.
        needs["setup"] = " &&\n".join(f"({command}\n)" for command in commands)
    if servers:
        needs["mcp_config"] = {"mcpServers": {name: _server(values.mapping(servers, name)) for name in servers}}
    return needs


def _server(written: Mapping) -> Mapping:
    return {key: value for key, value in written.items() if key in ("type", "command", "args", "env", "url", "headers")}


def _tags(tags: Mapping) -> Iterator[str]:
    """Each tag as `key=value`, apart from those whose value is data and no label."""
    for key, written in tags.items():
        yield from (f"{key}={value}" for value in as_list(written) if _TAG.fullmatch(str(value)))


def _unchecked(constraints: Mapping, log: ProblemLog) -> Iterator[dict[str, Any]]:
    """An assertion that is not graded for each constraint that other releases of Vally check."""
    for key, value in constraints.items():
        if key in _NOT_ENFORCED:
            log.warn(f"`constraints.{key}` is ignored, as Vally ignores it")
        elif key not in _DEADLINES and value:
            yield {"text": f"{key} {brief(value, 120)}", REASON: f"skill-lift has no check that equals `{key}`"}
