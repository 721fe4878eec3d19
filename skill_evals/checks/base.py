"""What every kind of check provides, what it is given to grade, and the registry of the kinds."""

import inspect
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, get_args

from pydantic import AfterValidator, Field, NonNegativeInt, ValidationInfo

from skill_evals.errors import InputError
from skill_evals.wording import brief
from skill_evals_runner.data import Described
from skill_evals_runner.events import Event, Gap
from skill_evals_runner.job import ChangeKind

if TYPE_CHECKING:
    from skill_evals.checks.calls import CallRecord
    from skill_evals_runner.processes.process import CompletedCommand

REGISTRY: dict[str, type["Check"]] = {}
"""The class of each `type`."""
FROM_SUITE = "from a suite"
"""The validation context of a check that is read from a suite, and not from a stored run."""
Result = tuple[bool, str]
"""Whether a check passed, and the evidence."""


class CheckFailed(Exception):
    """The agent did not produce what the check would look at, so the assertion fails."""


class CannotGrade(Exception):
    """The check could not be made, through no fault of the agent's, so the assertion is ungraded."""


class Folder(Protocol):
    """The whole run folder as the agent left it, without the staged skills."""

    def present(self, pattern: str) -> list[str]:
        """The names that a path or glob means, whether or not the agent touched them."""

    def given(self, pattern: str) -> dict[str, ChangeKind | None]:
        """The matching files that were there at the start, and what the agent did to each, if anything."""

    def fitting(self, glob: str) -> list[str]:
        """The plain files whose whole path fits a glob. Unlike `present`, it takes no folder for the files in it."""

    def content(self, name: str) -> bytes:
        """What one of those files holds."""

    def restore(self, target: Path) -> dict[str, str]:
        """Makes `target` a copy. Returns what the copy lacks, and why."""


class Submission(Protocol):
    """What a check may read of a run. A `turn` of None is the whole run, and a `path` of None is the answer."""

    skill_path: Path

    @property
    def folder(self) -> Folder:
        """The check is ungraded if the run was stored without it."""

    @property
    def outputs(self) -> dict[str, Path]:
        """The files that the agent made or changed."""

    @property
    def outside(self) -> dict[str, Path]:
        """The files that the agent saved outside its folder."""

    @property
    def installed_outside(self) -> tuple[str, ...]:
        """The Python modules that the run installed outside its folder, and that a script therefore lacks."""

    def files(self, pattern: str) -> dict[str, Path]:
        """The files in the check's `scope` that a path or glob means, by name. The check fails if there is none."""

    def created(self, pattern: str) -> list[str]:
        """The matching files that the agent made, and that were not there at the start."""

    def texts(self, path: str | None, turn: int | None) -> dict[str, str]:
        """The answer, or the text of output files, by a name to use in the evidence."""

    def contents(self, path: str | None, turn: int | None) -> Mapping[str, str | bytes]:
        """Like `texts`, but exact enough to compare, and as bytes where a file is binary."""

    def reference(self, path: Path) -> str | bytes:
        """A file of the suite, read as `contents` reads one."""

    def events(self, turn: int | None) -> list[Event]:
        """The transcript."""

    def calls(self, turn: int | None) -> "CallRecord":
        """The agent's tool calls in terms that are the same for every agent, and which of them may be missing."""

    def gaps(self, turn: int | None) -> list[Gap]:
        """What the transcript says that it lacks."""

    @property
    def lost_files(self) -> dict[str, str]:
        """The files that the agent made or changed and that were too large or too many to store, each with why."""

    def spent(self, turn: int | None) -> tuple[int | None, float | None, float | None]:
        """Tokens, dollars and seconds, where they are known."""

    def copy_to(self, folder: Path, turn: int | None) -> tuple[Path, Path]:
        """Copies the run, and returns the paths of the copy's outputs and transcript."""

    async def run_script(
        self,
        command: str,
        variables: Mapping[str, str],
        *,
        source: str,
        copy: Path,
        lay_out: Callable[[Path], Mapping[str, str]],
        timeout: float,
    ) -> tuple["CompletedCommand", str | None]:
        """Runs a command in the skill's folder, as the case's own code. It can write only to `copy`.

        `source` is the text of the command and its scripts. Returns how it ended and, if that was due to the sandbox
        or to a mock, why. To learn that, it may run once more: `lay_out` makes a new copy, and returns its variables.
        """


class Check(Described):
    """One assertion of a case. A kind declares a `Literal` field `type`, its operands, `describe` and `grade`."""

    text: str
    """How reports name it. For a judged assertion, the sentence itself."""
    turn: int | None = Field(default=None, ge=1)
    """Look at this turn of the conversation only, counting from 1."""
    about_skill: bool = False
    """It only says that the skill was used, which no baseline could pass, so it is no part of the lift."""
    weight: float = Field(default=1, gt=0, exclude_if=lambda weight: weight == 1)
    """Its share of the run's score, beside the other assertions' weights."""
    critical: bool = Field(default=False, exclude_if=lambda critical: not critical)
    """`--strict` fails if any with-skill run fails it, whatever an older version did."""
    if TYPE_CHECKING:
        type: str  # Declared here it would move in the stored JSON, and so change every suite's hash.

    spellings: ClassVar[dict[str, str]] = {}
    """What other tools call each `type`, separated by spaces."""
    key_spellings: ClassVar[dict[str, str]] = {
        "type": "kind",
        "text": "description check assertion criterion expectation statement name",
        "path": "file",
        "value": "values pattern patterns regex phrase phrases terms substring expected equals",
        "ignore_case": "case_insensitive",
        "case_sensitive": "",
    }
    """What they call its keys. These hold for every kind, whatever a kind adds."""
    supported: ClassVar[bool] = True
    """It can be written in a suite, and graded."""
    shorthand: ClassVar[bool] = True
    """Its main operand may be written as `value`, or as `{type: operand}`."""
    one_per_item: ClassVar[bool] = False
    """Where assertions are written as one mapping, `{type: [a, b]}` is a check for each item."""
    judge_can_verify: ClassVar[bool] = False
    """A judge could tell the result by reading the run, so the result can calibrate a judge."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """Registers a kind. One that is incomplete is refused now, and not after an agent has been paid."""
        if "type" not in cls.model_fields and inspect.isabstract(cls):
            return
        types = get_args(cls.model_fields["type"].annotation) if "type" in cls.model_fields else ()
        if not types:
            raise TypeError(f"The check {cls.__name__} must define type: Literal[...].")
        unset = {name for name in cls.__class_vars__ if not hasattr(cls, name)}
        if missing := sorted(cls.__abstractmethods__ | unset):
            raise TypeError(f"The check {cls.__name__} must define {', '.join(missing)}.")
        if taken := REGISTRY.keys() & types:
            raise TypeError(f"The check {cls.__name__} has the type {min(taken)}, which another check has.")
        cls._refuse_ambiguous_fields()
        REGISTRY.update(dict.fromkeys(types, cls))

    @classmethod
    def _refuse_ambiguous_fields(cls) -> None:
        """Raises `TypeError` if two fields have names that a suite may use for the same key."""
        for key, spellings in Check.key_spellings.items():
            spelt_so = [name for name in cls.model_fields if name in spellings.split()]
            if spelt_so and (key in cls.model_fields or len(spelt_so) > 1):
                raise TypeError(
                    f"The check {cls.__name__} must rename `{spelt_so[0]}`, which suites use to mean `{key}`."
                )

    @abstractmethod
    def describe(self) -> str:
        """What it asserts, as its name when the suite gives no `text`."""

    @abstractmethod
    def grade(self, submission: Submission) -> Result | Awaitable[Result]:
        """Whether a run passes, and the evidence. It may raise `CheckFailed` or `CannotGrade`.

        It runs in a worker thread, unless it is `async`.
        """

    @classmethod
    def adapt(cls, spelling: str, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields that another tool's way of writing stands for. It may change `type`."""
        return fields

    @classmethod
    def editor_schema(cls) -> dict[str, Any]:
        """The JSON Schema of the check as a suite writes it, where `text` is optional."""
        schema = cls.model_json_schema()
        del schema["properties"]["about_skill"]["default"]
        return schema | {"required": ["type", *(key for key in schema["required"] if key not in ("type", "text"))]}

    def only_tests_loading(self, skill: str) -> bool:
        """Whether it asserts only that the skill was used. This is the default of `about_skill`."""
        return False

    def stands_with_more(self, passed: bool) -> bool:
        """Whether this result would stand if there were more to read. If not, it is ungraded when some was lost."""
        return passed

    def reads_folder(self, skill_path: Path) -> bool:
        """Whether it works in a copy of the whole folder, so that a run must keep the installed dependencies too."""
        return False

    @property
    def reads_calls(self) -> bool:
        """Whether it looks at the agent's tool calls, which a solution does not show."""
        return False

    def passes_without_work(self, answer: str) -> bool:
        """Whether a run that only gives this answer is sure to pass. False if it takes a run, or a model, to tell."""
        return False

    def warnings(self, skill_path: Path, turns: int) -> Iterator[str]:
        """Why it would give a grade that its author does not mean, though it is valid."""
        return iter(())

    @property
    def default_text(self) -> str:
        """How reports name it when the suite gives no `text`: `describe`, and then the options that it sets."""
        text = self.describe()
        if getattr(self, "ignore_case", False):
            text += ", in any case"
        scope = self.model_dump(include={"scope"}).get("scope")  # A kind's default scope is not dumped.
        if scope == "folder":
            text += ", in the whole folder"
        elif scope == "created":
            text += ", among the new files"
        if getattr(self, "rendered", False):
            text += ", once it is opened"
        if self.turn:
            text += f" (turn {self.turn})"
        return text

    @property
    def expected(self) -> list[str]:
        """The texts that a result must hold in order to pass, which no edit may paste into the skill."""
        return []

    @property
    def commands(self) -> list[str]:
        """The shell commands that it runs in the skill's folder. Its grade depends on the files that they name."""
        return []

    @property
    def references(self) -> list[Path]:
        """The files of the suite that it reads, which no agent may see. They are its fields of type `Path`."""
        paths = []
        for _, value in self:
            items = value if isinstance(value, tuple) else (value,)
            paths += [item for item in items if isinstance(item, Path)]
        return paths


def validated_by(validate: Callable[[str, Any], None]) -> AfterValidator:
    """Annotates an operand. `validate(key, value)` raises `InputError` for what would fail once runs were paid for."""

    def validator(value: Any, info: ValidationInfo) -> Any:
        if info.context == FROM_SUITE:
            validate(info.field_name or "", value)
        return value

    return AfterValidator(validator)


def _validate_not_blank(key: str, text: str) -> None:
    if not text.strip():
        raise InputError(f"`{key}` is empty")


def _validate_path(key: str, path: str) -> None:
    place = PureWindowsPath(path.removeprefix("/") if path.count("/") == 1 else path)  # `/a.md` is at the top only.
    if place.anchor or ".." in place.parts:
        raise InputError(f"`{key}` must be inside the run folder, and relative to it, not {brief(path)}")


NotBlank = Annotated[str, validated_by(_validate_not_blank)]
OutputPath = Annotated[NotBlank, validated_by(_validate_path)]
SCOPES = ("changed", "created", "folder")
# The default is not stored, so that a suite which never names it keeps its hash.
Scope = Annotated[Literal["changed", "created", "folder"], Field(exclude_if=lambda scope: scope == "changed")]


Bound = Annotated[NonNegativeInt | None, Field(exclude_if=lambda bound: bound is None)]


def within_bounds(count: int, least: int | None, most: int | None) -> bool:
    """Whether a count is within a `min` and a `max`. With neither, it must be at least one."""
    if least is None:
        least = 1 if most is None else 0
    return count >= least and (most is None or count <= most)


def bounds_in_words(least: int | None, most: int | None) -> str:
    """A `min` and a `max` as the end of a sentence, with a leading space. It is empty if there is neither."""
    if least is not None and least == most:
        return " exactly 1 time" if least == 1 else f" exactly {least} times"
    parts = []
    if least is not None:
        parts.append(f"at least {least}")
    if most is not None:
        parts.append(f"at most {most}")
    return f" {' and '.join(parts)} times" if parts else ""


class TextCheck(Check):
    """The base of the checks that read the answer, or the text of output files."""

    path: OutputPath | None = None
    """The output file to read instead of the answer."""
    scope: Scope = "changed"
    """Where `path` looks: among the files that the agent made or changed, those that it made, or all that it left."""
    rendered: bool = Field(default=False, exclude_if=lambda rendered: not rendered)
    """Read the file as it is when opened: a workbook's computed values, or a page's text once its scripts have run."""
    target: Literal["created_files", "mock_calls"] | None = Field(default=None, exclude_if=lambda target: not target)
    """Read the paths of the files that the agent made, or its calls of MCP tools as JSON, one on each line."""

    @property
    def subject(self) -> str:
        """What it reads, as the start of a sentence."""
        if self.path:
            return self.path
        if self.target:
            return f"The list of {self.target.replace('_', ' ')}"
        return "The answer"

    def stands_with_more(self, passed: bool) -> bool:
        return not passed

    @property
    def reads_calls(self) -> bool:
        return self.target == "mock_calls"


class Unsupported(Check):
    """Written for another tool or for a person. Reported, never run and never scored."""

    type: Literal["unsupported"] = "unsupported"
    reason: str

    supported = False

    def describe(self) -> str:
        return self.text

    def grade(self, submission: Submission) -> Result:
        raise CannotGrade(self.reason)
