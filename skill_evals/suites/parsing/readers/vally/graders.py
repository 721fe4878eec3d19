"""Vally's graders, as assertions. One that has no exact equal here becomes an assertion that is not graded."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import PureWindowsPath

from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import as_list, quoted
from skill_evals.suites.parsing.problems import NotEvaluated
from skill_evals.suites.parsing.readers.vally import tools, values
from skill_evals.suites.parsing.readers.vally.patterns import expression, globs
from skill_evals.suites.parsing.readers.vally.values import Mapping
from skill_evals.suites.parsing.written.suite import REASON
from skill_evals.wording import brief

_NEGATED = {
    "output-not-contains": "output-contains",
    "output-not-matches": "output-matches",
    "file-not-exists": "file-exists",
    "file-not-contains": "file-contains",
    "file-not-matches": "file-matches",
}
_ON_THE_FOLDER = ("file-exists", "file-contains", "file-matches", "run-command")
_ON_THE_ANSWER = ("output-contains", "output-matches", "exit-success")
_COMMAND_SECONDS = 30
_NO_EQUAL = {
    "completed": "it also counts the error events of Copilot's SDK; `exit-success` asks only for an answer",
    "panel": "it takes the votes of several models; --judge-votes repeats one judge",
}


class GraderReader:
    """Reads the graders of one stimulus. `weights` are by type, and `hides_files` tells of a `grading_environment`."""

    def __init__(self, stimulus: Mapping, turns: int, weights: Mapping, hides_files: bool) -> None:
        self._graders = values.objects(stimulus, "graders")
        self._rubric = values.texts(stimulus, "rubric")
        self._turns = turns
        self._weights = weights
        self._hides_files = hides_files

    def assertions(self) -> list[Mapping]:
        graders = list(self._graders)
        if self._rubric and not any(map(_takes_the_rubric, graders)):
            graders.append({"type": "prompt"})
        of_each_type = Counter(str(grader.get("type")) for grader in graders)
        assertions = []
        for number, grader in enumerate(graders, 1):
            try:
                kind = values.text(grader, "type")
                checks = self._checks(kind, grader)
                assertions += self._weighed(checks, kind, of_each_type[kind])
            except NotEvaluated as reason:
                assertions.append({"text": _label(grader), REASON: str(reason)})
            except InputError as error:
                raise InputError(f"grader {number}: {error}") from error
        return assertions

    def want_an_answer(self) -> bool:
        """Whether a grader looks for something in the answer, which only a trajectory gives a reference."""
        return any(grader.get("type") in _ON_THE_ANSWER for grader in self._graders)

    def _checks(self, written_kind: str, grader: Mapping) -> list[Mapping]:
        kind = _NEGATED.get(written_kind, written_kind)
        config = values.mapping(grader, "config")
        if kind not in _KINDS and kind != "prompt":
            raise NotEvaluated(_NO_EQUAL.get(kind, f"skill-lift has no check that equals `{kind}`"))
        if others := sorted(key for key in grader.keys() - {"type", "name", "config", "turn"} if grader[key]):
            raise NotEvaluated(f"no check has anything like its {quoted(others)}")
        turn = self._turn(grader)
        if kind in _ON_THE_FOLDER and self._hides_files:
            raise NotEvaluated("it reads the folder with the files of `grading_environment` added")
        if kind in _ON_THE_FOLDER and turn:
            raise NotEvaluated("only the folder that the last turn left is kept")

        if kind == "prompt":
            checks = list(self._judged(config))
        else:
            read, keys = _KINDS[kind]
            if others := sorted(config.keys() - set(keys.split())):
                raise NotEvaluated(f"no check has anything like its {quoted(others)}")
            if written_kind in _NEGATED and config.get("negate") is None:
                config = config | {"negate": True}
            checks = list(read(config))
            if grader.get("name") and len(checks) == 1:
                checks[0]["text"] = values.text(grader, "name")
            elif turn:
                checks = [check | {"text": f"{check['text']} (turn {turn})"} for check in checks]
        return [check | {"turn": turn} for check in checks]

    def _turn(self, grader: Mapping) -> int | None:
        """The turn that a grader looks at, counting from 1 where Vally counts from 0. None for the whole run."""
        if grader.get("turn") is None:
            return None
        turn = values.whole_number(grader, "turn")
        if turn >= self._turns:
            raise InputError(f"`turn` is {turn}, but this stimulus has turns 0 to {self._turns - 1}")
        return turn + 1 if self._turns > 1 else None

    def _judged(self, config: Mapping) -> Iterator[Mapping]:
        if not self._rubric:
            raise NotEvaluated("without a `rubric`, Vally scores criteria of its own; list yours under `rubric`")
        if "golden_patch" in as_list(config.get("evidence")):
            raise NotEvaluated("it compares with the `golden_patch`, which no judge is shown")
        guidance = ""
        if config.get("prompt"):
            guidance = f"\n(In judging this: {values.text(config, 'prompt').strip()})"
        for criterion in self._rubric:
            if not criterion.strip():
                raise InputError("`rubric` holds an empty criterion")
            yield {"type": "judged", "text": criterion.strip() + guidance}

    def _weighed(self, checks: list[Mapping], kind: str, graders: int) -> list[Mapping]:
        """The checks of one grader with their share of its type's weight, which Vally divides among its graders."""
        if not self._weights:
            return checks
        weight = self._weights.get(kind, 0)
        if type(weight) not in (int, float) or weight < 0:
            raise InputError(f"its weight in `scoring.weights` must be a number, not {brief(weight)}")
        if weight == 0:
            return [{"text": check["text"], REASON: f"`scoring.weights` gives `{kind}` none"} for check in checks]
        return [check | {"weight": weight / graders / len(checks)} for check in checks]


def _takes_the_rubric(grader: Mapping) -> bool:
    """Whether a grader scores the rubric, or has criteria that take its place."""
    config = grader.get("config")
    has_criteria = isinstance(config, dict) and bool(config.get("criteria"))
    return grader.get("type") == "prompt" or (grader.get("type") == "panel" and has_criteria)


def _label(grader: Mapping) -> str:
    if grader.get("name"):
        return str(grader["name"])
    if grader.get("config"):
        return f"{grader['type']} {brief(grader['config'], 120)}"
    return str(grader["type"])


def _output_contains(config: Mapping) -> Iterator[Mapping]:
    """A pattern, since `contains` also takes `ß` for `ss`, and a letter for its decomposed form."""
    substring = values.text(config, "substring")
    negate = values.flag(config, "negate", False)
    ignore_case = not values.flag(config, "case_sensitive", False)
    text = f"The answer {'does not contain' if negate else 'contains'} {brief(substring, 120)}"
    if ignore_case:
        text += ", in any case"
    kind = "not_regex" if negate else "regex"
    yield {"text": text, "type": kind, "pattern": re.escape(substring), "ignore_case": ignore_case}


def _output_matches(config: Mapping) -> Iterator[Mapping]:
    written = values.text(config, "pattern")
    negate = values.flag(config, "negate", False)
    text = f"The answer {'does not match' if negate else 'matches'} /{written}/"
    yield {"text": text, "type": "not_regex" if negate else "regex", **expression(written)._asdict()}


def _on_files(config: Mapping, claim: str) -> Mapping:
    path = values.text(config, "path")
    negate = values.flag(config, "negate", False)
    text = f"{'No' if negate else 'A'} file at {path} {claim}"
    return {"text": text, "type": "no_file" if negate else "any_file", "globs": globs(path)}


def _file_exists(config: Mapping) -> Iterator[Mapping]:
    yield _on_files(config, "exists")


def _file_contains(config: Mapping) -> Iterator[Mapping]:
    value = values.text(config, "value")
    yield _on_files(config, f"contains {brief(value, 120)}") | {"holding": value}


def _file_matches(config: Mapping) -> Iterator[Mapping]:
    written = values.text(config, "pattern")
    yield _on_files(config, f"matches /{written}/") | {"matching": expression(written).inline}


def _exit_success(config: Mapping) -> Iterator[Mapping]:
    yield {"text": "The agent gives an answer", "type": "regex", "pattern": r"[\s\S]"}


def _wall_time(config: Mapping) -> Iterator[Mapping]:
    most = values.seconds(config, "max")
    if most is None:
        raise InputError("needs `max`")
    yield {"text": f"The run takes at most {config['max']}", "type": "max_seconds", "value": most}


def _token_budget(config: Mapping) -> Iterator[Mapping]:
    most = values.whole_number(config, "max")
    yield {"text": f"The run uses at most {most:,} tokens", "type": "max_tokens", "value": most}


def _turn_count(config: Mapping) -> Iterator[Mapping]:
    most = values.whole_number(config, "max")
    yield {"text": f"The run takes at most {most:,} model turns", "type": "max_turns", "value": most}


def _run_command(config: Mapping) -> Iterator[Mapping]:
    """A script that runs the command in the final folder, and exits with 1 unless it ends as is expected."""
    command = values.text(config, "command")
    if config.get("args") is not None:
        command = shlex.join([command, *values.texts(config, "args")])
    lines = ['cd "$SKILL_LIFT_FOLDER" || exit 2']
    if config.get("sub_path"):
        folder = values.text(config, "sub_path")
        if PureWindowsPath(folder).anchor or ".." in PureWindowsPath(folder).parts:
            raise InputError(f"`sub_path` must be inside the run folder, not {brief(folder)}")
        lines.append(f"cd ./{shlex.quote(folder)} || exit 1")
    variables = values.mapping(config, "env")
    lines += [f"export {shlex.quote(f'{name}={values.text(variables, name)}')}" for name in variables]

    wanted = values.texts({"stdout_contains": as_list(config.get("stdout_contains"))}, "stdout_contains")
    if any(re.search(r"[\r\n]", part) for part in wanted):
        raise NotEvaluated("its `stdout_contains` spans lines")
    run = f"sh -c {shlex.quote(command)}"
    if wanted:
        lines += [f"printed=$({run})", "code=$?", "printf '%s\\n' \"$printed\""]
    else:
        lines += [run, "code=$?"]
    expected = values.whole_number(config, "expected_exit_code", 0)
    lines.append(f'[ "$code" -eq {expected} ] || exit 1')
    lines += [f'case "$printed" in *{shlex.quote(part)}*) ;; *) exit 1 ;; esac' for part in wanted]

    text = f"`{command.strip()}` exits with {expected}"
    if wanted:
        text += f", and prints {', '.join(map(brief, wanted))}"
    timeout = values.seconds(config, "timeout") or _COMMAND_SECONDS
    yield {"text": text, "type": "script", "command": "\n".join(lines), "timeout": timeout}


_KINDS: dict[str, tuple[Callable[[Mapping], Iterable[Mapping]], str]] = {
    "output-contains": (_output_contains, "substring value case_sensitive negate"),
    "output-matches": (_output_matches, "pattern negate"),
    "file-exists": (_file_exists, "path negate"),
    "file-contains": (_file_contains, "path value negate"),
    "file-matches": (_file_matches, "path pattern negate"),
    "exit-success": (_exit_success, ""),
    "wall-time": (_wall_time, "max"),
    "token-budget": (_token_budget, "max"),
    "turn-count": (_turn_count, "max"),
    "run-command": (_run_command, "command args sub_path env expected_exit_code stdout_contains timeout"),
    "skill-invocation": (tools.skill_invocation, "required disallowed"),
    "tool-calls": (tools.tool_calls, "required disallowed sequence parallel"),
}
"""For each type of grader, how it is read, and the keys of its `config` that have an equal here."""
