"""What is stored about an iteration and its runs. Grading, analysis and reports read nothing else."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, computed_field

from skill_evals.errors import CommandStopped, StopKind
from skill_evals.settings import DEFAULT_MAX_RUNS, OPTIONS, Context, Thresholds
from skill_evals.suites.model import Case, Query
from skill_evals_runner.data import Data
from skill_evals_runner.job import Failure, Status

WITH_SKILL = "with_skill"
WITHOUT_SKILL = "without_skill"
OLD_SKILL = "old_skill"

Purpose = Literal["requested", "confirmation", "reused"]
Design = Literal["fixed", "rounds", "lazy"]
QueryPlan = Literal["majority", "screened", "spared"]
Weight = Annotated[float, Field(exclude_if=lambda weight: weight == 1)]
Role = Literal["agent", "judge", "optimizer", "user"]


def now() -> datetime:
    return datetime.now(UTC)


class Versioned(Data):
    """A file that is ours alone. One written by a newer format is refused, not misread."""

    remedy: ClassVar[str] = ""
    """What to do about a damaged one."""
    format_version: Literal[1] = 1


class Tokens(Data):
    """The tokens that a run or a request used, by kind."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    unsplit: int = Field(default=0, exclude=True)
    """A bare total, which is all that another tool's workspace gives."""

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write + self.unsplit


class Provenance(Data):
    """The agent and model that produced a result."""

    agent: str
    """As given to `--agent`."""
    agent_version: str | None = None
    model: str | None = None
    details: dict[str, str] = Field(default_factory=dict)

    def changes_since(self, earlier: "Provenance") -> list[str]:
        """How the agent's program, or what it talks to, differs from what made an earlier result."""
        before = {"version": earlier.agent_version, **earlier.details}
        after = {"version": self.agent_version, **self.details}
        return [f"{name} {value}, was {before.get(name)}" for name, value in after.items() if value != before.get(name)]


class Obstacle(Data):
    """Something that the user has and a run lacked, so that one of its steps failed."""

    kind: str
    """`file`, `program`, `module`, `variable`, `part` (of a plugin or MCP server), `protected`, `sandbox`, `load`,
    `hook`, `mock` or `question`. It is `edit` for a file of the skill that the run changed, perhaps to repair it."""
    subject: str
    """Its name; or what the agent was told, the rule that a mock lacked, or the question that nobody answered."""


class RunRecord(Versioned):
    """run.json. It belongs to a case or to a query."""

    case: str | None = None
    """The case's key."""
    query: int | None = None
    arm: str
    number: int
    purpose: Purpose = "requested"
    reused_from: str | None = None
    status: Status
    failure: Failure | None = None
    attempts: int = 1
    started_at: datetime | None = None
    seconds: float | None = None
    tokens: Tokens | None = None
    cost_usd: float | None = None
    tool_calls: int | None = None
    tool_errors: int = 0
    denied_tools: tuple[str, ...] = ()
    effort: str | None = None
    """As the agent reported it."""
    other_models: tuple[str, ...] = Field(default=(), exclude_if=lambda models: not models)
    """Those that wrote some of its replies, besides the model in `provenance`."""
    unclear_answer: bool = Field(default=False, exclude_if=lambda unclear: not unclear)
    """An answer in its transcript has an `alternative`."""
    obstacles: tuple[Obstacle, ...] = ()
    forced: bool = False
    """The skill was loaded for certain, so the agent made no choice."""
    triggered: tuple[str, ...] = ()
    """The skills that the agent asked for within the trigger window, in order."""
    loaded: tuple[str, ...] = ()
    """Every skill loaded at any time, forced or not."""
    provenance: Provenance
    skill_hash: str | None = None
    input_hash: str | None = None
    """Covers everything that could change the run."""
    reach_hash: str | None = Field(default=None, exclude_if=lambda reach_hash: reach_hash is None)
    """The same for a skill in a plugin, with only those of the plugin's files that can reach the run."""
    unnamed: tuple[str, ...] = Field(default=(), exclude_if=lambda unnamed: not unnamed)
    """The files of the plugin that the run used although nothing names them. `reach_hash` covers them too."""
    sandbox: str | None = None
    left_out: dict[str, str] = Field(default_factory=dict)
    """Files that the agent made but that are not stored, and why."""
    notes: tuple[str, ...] = ()

    @property
    def models(self) -> set[str]:
        """Every model that is known to have answered."""
        return set(filter(None, (self.provenance.model, *self.other_models)))


class FactScore(Data):
    """How well a run stated the facts that a `facts` check expects."""

    recall: float
    precision: float | None
    missing: tuple[str, ...] = ()
    invented: tuple[str, ...] = ()
    misplaced: tuple[str, ...] = ()


class Grade(Data):
    """Whether one run passed one assertion, and the evidence."""

    text: str
    passed: bool
    evidence: str
    kind: str = "judged"
    """The assertion's type."""
    about_skill: bool = False
    weight: Weight = 1
    votes: tuple[bool, ...] | None = None
    """Each vote, under `--judge-votes`."""
    remark: str | None = None
    """The judge's doubt about the assertion itself: trivially met, or not verifiable."""
    score: float | None = None
    """A rubric's weighted score, 0 to 100."""
    sections: dict[str, float] | None = None
    facts: FactScore | None = None


class Ungraded(Data):
    """An assertion that could not be graded on a run, and why."""

    text: str
    reason: str
    about_skill: bool = False
    weight: Weight = 1
    unsupported: bool = False
    """No run could be graded on it, so it is no gap in the measurement."""


class GradeSummary(Data):
    """The counts of one run's grades."""

    passed: int
    failed: int
    total: int
    pass_rate: float | None


class Grading(Data):
    """grading.json, in the shape that skill-creator reads."""

    expectations: tuple[Grade, ...]
    summary: GradeSummary
    ungraded: tuple[Ungraded, ...] = ()
    judge_model: str | None = None
    notes: tuple[str, ...] = ()
    """What the user should know, such as material that was too large for the judge."""
    doubts: tuple[str, ...] = Field(default=(), exclude_if=lambda doubts: not doubts)
    """A note on each pass that might have been a failure with `"scope": "folder"`."""
    unclear: tuple[str, ...] = Field(default=(), exclude_if=lambda unclear: not unclear)
    """The assertions whose grade would differ on another message that may be the answer."""

    @classmethod
    def of(cls, grades: list[Grade], ungraded: list[Ungraded], **rest: Any) -> "Grading":
        passed = sum(grade.passed for grade in grades)
        total = len(grades)
        rate = None
        if grades:
            rate = sum(grade.weight for grade in grades if grade.passed) / sum(grade.weight for grade in grades)
        summary = GradeSummary(passed=passed, failed=total - passed, total=total, pass_rate=rate)
        return cls(expectations=tuple(grades), summary=summary, ungraded=tuple(ungraded), **rest)

    @property
    def rows(self) -> int:
        """How many assertions it has a row for, graded or not."""
        return len(self.expectations) + len(self.ungraded)

    @property
    def complete(self) -> bool:
        return all(item.unsupported for item in self.ungraded)


class Preference(Versioned):
    """A blind comparison of one pair of runs, made in both orders."""

    case: str
    number: int
    skill_first: Literal["first", "second", "tie"] | None
    """The position preferred when the with-skill output came first. None if the judge gave no usable reply."""
    skill_second: Literal["first", "second", "tie"] | None
    skill_length: int
    baseline_length: int
    reasons: tuple[str, ...] = ()

    @property
    def is_judged(self) -> bool:
        return bool(self.skill_first and self.skill_second)

    @property
    def margin(self) -> int:
        """1 if the with-skill output won in both orders, -1 if it lost in both, and otherwise 0."""
        choices = (self.skill_first, self.skill_second)
        if choices == ("first", "second"):
            return 1
        return -1 if choices == ("second", "first") else 0


class RuleLink(Data):
    """A model's opinion that one assertion would fail without one rule of the skill."""

    rule: int
    """Its place among the rules that the model was asked about, from 0."""
    case: str
    """The case's key."""
    assertion: str


class RuleMap(Versioned):
    """map.json: which assertions test which rules, in one model's opinion."""

    model: str | None = None
    """None if the suite has no assertion to ask about, or if there is a `problem`."""
    links: tuple[RuleLink, ...] = ()
    unknown: tuple[int, ...] = ()
    """The rules for which the model gave only references that could not be verified."""
    problem: str | None = None
    """Why there is no map."""

    def links_of(self, rule: int) -> list[RuleLink] | None:
        """What tests a rule. None if that is not known."""
        if self.problem or rule in self.unknown:
            return None
        return [link for link in self.links if link.rule == rule]


class EditedRule(Data):
    """A rule that an edit wrote or removed."""

    file: str
    line: int
    """In the old version, if it was removed."""
    text: str
    is_removed: bool = False
    is_tested: bool | None
    """In the opinion of the judge's model. None if it gave none."""


class Calibration(Data):
    """How one judge did against the user's labels."""

    judge_model: str
    source: Literal["labels", "checks"] = "labels"
    """The user's own labels, or the results of typed checks."""
    labels: int
    agreement: float | None
    kappa: float | None
    kappa_interval: tuple[float, float] | None
    false_passes: int
    false_fails: int
    ungraded: int = 0
    self_agreement: float | None
    trust: Literal["trusted", "unproven", "untrusted"]


class Version(Data):
    """One version of the skill."""

    hash: str
    label: str = "working copy"
    commit: str | None = None
    uncommitted: bool = False
    """Its files differ from those of `commit`."""


Fingerprint = dict[str, str]
"""A hash for each part of what something depends on. `changes.parts` gives the keys."""


class CaseDependencies(Data):
    """What one case's results depend on, apart from the staged skills, the agent, the judge and the options."""

    runs: Fingerprint
    grades: dict[str, Fingerprint]
    """By the assertion's text. The name of a typed check is no part of its fingerprint."""


class Dependencies(Data):
    """What an iteration's results depend on. It is the same on every machine and in every checkout."""

    staged: Fingerprint = Field(default_factory=dict)
    """The skill under test, and all that is staged with it."""
    old_staged: Fingerprint = Field(default_factory=dict, exclude_if=lambda parts: not parts)
    """The same of the old version, if that is staged in a plugin."""
    cases: dict[str, CaseDependencies] = Field(default_factory=dict)
    """By key. A case is missing if the iteration has only its input hash."""
    queries: dict[str, Fingerprint] = Field(default_factory=dict)
    """Of each query's runs, by its number."""
    has_modes: bool = True
    """Whether these say which files are executable."""


class PinnedCase(Data):
    """One case's results when the pin was made."""

    name: str | None = None
    input_hash: str
    """Of the prompt, fixtures and setup."""
    dependencies: CaseDependencies | None = None
    """None if the pinned iteration did not record them."""
    runs: tuple[dict[str, bool], ...]
    """For each with-skill run, whether each assertion passed."""


class PinnedQuery(Data):
    """One query's results when the pin was made."""

    text: str
    should_trigger: bool
    is_case: bool = False
    """It is the prompt of a case that has `should_trigger`."""
    dependencies: Fingerprint | None = None
    correct: bool
    runs: tuple[bool, ...]
    """Whether each of the runs that every query gets was right."""


class Pin(Versioned):
    """evals/pin.json: the scores that `--strict` holds later runs to."""

    remedy = "Restore it, or pin the skill again."
    format_version: Literal[2] = 2  # type: ignore[assignment]
    skill: str
    version: Version
    created_at: datetime
    provenance: Provenance
    models_seen: str | None = None
    """What its runs reported, which is not what was asked for if that was an alias."""
    judge_model: str | None = None
    activation: str = "forced"
    settings: dict[str, Any] = Field(default_factory=dict)
    """The options that can move a score without changing what a case asks."""
    staged: Fingerprint = Field(default_factory=dict)
    """The skill, and all that was staged with it."""
    context: Context = "skill"
    suite_hash: str
    pass_rate: float | None
    trigger_accuracy: float | None = None
    no_trigger_accuracy: float | None = None
    queries_hash: str | None = None
    """Of the queries and labels that those two are about."""
    cost_usd: float | None = None
    """Mean per with-skill run, as is `seconds`."""
    seconds: float | None = None
    cases: dict[str, PinnedCase]
    queries: tuple[PinnedQuery, ...] | None = None
    """None in a pin that holds only the two accuracies, and only the assertions that count towards the lift."""


class Unselected(Data):
    """What the suite had and the command's options left out."""

    cases: dict[str, str] = Field(default_factory=dict)
    """Their names, by key."""
    prompts: tuple[str, ...] = ()
    """The hashes of their prompts, by which they are known once they are renumbered."""
    queries: int = 0


class Stop(Data):
    """Why an iteration ended early."""

    kind: StopKind
    cause: str
    """What happened, without the figures and the advice."""
    message: str

    @classmethod
    def of(cls, error: CommandStopped) -> "Stop":
        return cls(kind=error.kind, cause=error.cause, message=str(error))


class Manifest(Versioned):
    """iteration.json: what an iteration set out to measure."""

    format_version: Literal[2] = 2  # type: ignore[assignment]
    kind: str = "run"
    """The command that made it, or `imported` for another tool's workspace."""
    skill: str
    skill_path: str | None = None
    evals_file: str | None = None
    """The suite that `--evals` named, relative to the skill if it is inside."""
    description: str = ""
    version: Version | None = None
    old_version: Version | None = None
    """What `old_skill` runs: the baseline or, with a pin, the pinned version if it could be found."""
    diff: str | None = None
    """From the old version to this one."""
    suite_edits: tuple[str, ...] = ()
    """What was edited or removed in the suite since the old version."""
    edited_rules: tuple[EditedRule, ...] = Field(default=(), exclude_if=lambda rules: not rules)
    """The rules that changed since the old version, if a model was asked which of them the cases test."""
    frontmatter_changed: bool = False
    """Since the old version, in the skill or its plugin. An agent sees nothing else of a skill before it loads it."""
    baseline_arm: str | None = None
    created_at: datetime
    tool_version: str | None = None
    provenance: Provenance
    judge: str | None = None
    """Who answered for `judge_model`, as `--judge` names them."""
    judge_model: str | None = None
    suite_hash: str | None = None
    runs: int
    """The most that a query gets and, if `sampling` is `fixed`, what each arm of a case gets."""
    sampling: Design = "fixed"
    """How a case's runs are chosen: a fixed number, rounds of pairs until the verdict is plain, or the new version
    first and more only where it failed."""
    max_runs: int = DEFAULT_MAX_RUNS
    """The most that an arm of a case gets, apart from confirmation, unless `sampling` is `fixed`."""
    activation: str = "forced"
    context: Context = "skill"
    settings: dict[str, Any] = Field(default_factory=dict)
    """The options that can change a result."""
    env_hashes: dict[str, str] = Field(default_factory=dict)
    """Of the values that `--env` handed over, by name. A secret's is not kept."""
    prices_hash: str | None = Field(default=None, exclude_if=lambda prices_hash: prices_hash is None)
    """Of the user's own prices, if there were any."""
    cases: tuple[Case, ...] = ()
    case_hashes: dict[str, str] = Field(default_factory=dict)
    """Of each case's prompt, fixtures and setup, by key."""
    dependencies: Dependencies = Dependencies()
    queries: tuple[Query, ...] = ()
    query_plan: QueryPlan = Field(default="majority", exclude_if=lambda plan: plan == "majority")
    """Each query gets the runs for its `majority`. Under the lazy gate they may be `screened` by one run each, or
    `spared` altogether where they could not change the answer."""
    unselected: Unselected = Unselected()
    triggers: bool = True
    """Whether triggers are measured. If so, cases that have `should_trigger` count too, by their with-skill runs."""
    neighbours: dict[str, str] = Field(default_factory=dict)
    """The other staged skills and their hashes."""
    together: tuple[str, ...] = ()
    """The iterations that ran with this one under `--together`, relative to it."""
    matrix: tuple[str, ...] = ()
    """This skill's iterations in a command on several agents or models, in the order that those were given."""
    fall: str | None = None
    """How it fell short of the first model of that matrix when it was run. With `lost_cases`, it stands in for that
    model's runs if they can no longer be read."""
    lost_cases: tuple[str, ...] = ()
    """Those with an assertion that always passed on that model, and never on this one."""
    flags: dict[str, Any] = Field(default_factory=dict)
    """Those of the command's flags that `--resume` takes up again."""
    strict: bool = False
    no_confirm: bool = False
    confirmation: Literal["fixed", "sequential"] = "sequential"
    """How its suspects are tested: on as few fresh runs as will settle them, or on a fixed number."""
    thresholds: Thresholds = Thresholds()
    pin: Pin | None = None
    calibration: Calibration | None = None
    design: dict[str, Any] = Field(default_factory=dict)
    """What a study needs, beyond its runs, to rebuild its result."""
    notes: tuple[str, ...] = ()
    not_regraded: tuple[str, ...] = ()
    """A note on each case that the last `grade` had to leave as it was."""
    reworded_falls: tuple[tuple[str, str], ...] = ()
    """The assertions, by case key and name, that `grade` put in the place of ones that had broken against the pin."""
    stop: Stop | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stopped(self) -> str | None:
        """Why it ended early, as its command said it."""
        return self.stop.message if self.stop else None

    @property
    def runner(self) -> tuple[str, str | None]:
        """The agent and the model that were asked for."""
        return self.provenance.agent, self.settings.get("model")

    @property
    def arms(self) -> tuple[str, ...]:
        """The with-skill arm and, if there is one, the baseline."""
        return (WITH_SKILL, self.baseline_arm) if self.baseline_arm else (WITH_SKILL,)

    @property
    def asked_queries(self) -> tuple[Query, ...]:
        """Those that are put to the agent."""
        return () if self.query_plan == "spared" else self.queries

    @property
    def first_fresh_run(self) -> int:
        """The number of a case's first confirmation run, which is above that of any other run that it may get."""
        most = self.runs if self.sampling == "fixed" else max(self.runs, self.max_runs)
        return most + 1

    def option(self, key: str) -> Any:
        """The value of an option, as JSON. One that did not exist yet was at its default."""
        if key in self.settings or key not in OPTIONS:
            return self.settings.get(key)
        return OPTIONS[key].as_json(OPTIONS[key].default)


class Call(Versioned):
    """One line of the cost log: one model request."""

    at: datetime
    command: str
    role: Role
    skill: str
    iteration: str | None = None
    """The folder, such as `iteration-3` or `optimize-1`."""
    run: str | None = None
    model: str | None = None
    tokens: Tokens | None = None
    cost_usd: float | None = None
    cut_off: bool = False
    """It stands for a run or a question that was stopped before it reported what it had used."""

    def predates(self, manifest: Manifest) -> bool:
        """Whether it was made before this iteration, by a deleted one that had the same number."""
        return self.at < manifest.created_at


Priced = Literal["case_run", "query_run", "question"]
PriceBasis = Literal["history", "mixed", "rough"]


class Estimate(Data):
    """What `--dry-run` prints. The counts, the cost and the time are the most, apart from confirmation."""

    skill: str
    agent: str
    model: str | None = None
    cases: list[str] = Field(default_factory=list)
    arms: list[str] = Field(default_factory=list)
    queries: int = 0
    case_runs: int
    query_runs: int
    questions: int = Field(default=0, exclude_if=lambda questions: not questions)
    """The most requests to the judge's model, beyond the grading of runs."""
    stored_runs: int = 0
    """Already made, and so not in the other figures."""
    is_search: bool = False
    """Its later runs depend on its first results, so the counts and the cost are upper bounds."""
    may_confirm: bool = False
    """Confirmation runs may come on top."""
    smallest_gain: float | None = Field(default=None, exclude_if=lambda gain: gain is None)
    """For `improve`: the gain in pass rate that its final test would prove four times in five. Above 1, none is."""
    cost_usd: float
    seconds: float
    basis: PriceBasis
    """Whether all the prices come from this skill's earlier runs, or some, or none."""
    assumed_usd: dict[Priced, float] = Field(default_factory=dict, exclude_if=lambda assumed: not assumed)
    """The price that was taken for each kind of work with no history."""
    before_edit: bool = Field(default=False, exclude_if=lambda before_edit: not before_edit)
    """Some of the cost comes from runs that were made before the skill, a case or an option was edited."""
    likely_case_runs: int | None = None
    """What a benchmark would buy, confirmation included, if the skill did as it last did or as is typical. Null for
    another study, as are the fields below."""
    likely_query_runs: int | None = None
    likely_cost_usd: float | None = None
    likely_seconds: float | None = None
    confirmation_runs: int | None = None
    """The most that confirmation can add to `case_runs` and `query_runs`."""
    confirmation_cost_usd: float | None = None
    """The most that it can add to `cost_usd`."""


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A stored run without its bulk."""

    id: str
    """Its folder relative to the iteration, with forward slashes."""
    record: RunRecord
    grading: Grading | None = None


@dataclass(frozen=True)
class Imported:
    """What is known of another tool's iteration beside its runs. It is never stored."""

    gaps: tuple[str, ...]
    """What it holds or lists that the results do not, each as a sentence."""
    totals: dict[tuple[str, str], float]
    """The means that its own benchmark.json gives, by the arm or `delta`, and by their names in `run_summary`."""

    ROUNDING: ClassVar[float] = 0.0051
    """How far a rate may be from one that was rounded to a whole percent."""


@dataclass(frozen=True)
class Results:
    """All that analysis knows of an iteration. A run that was planned but never made is simply absent."""

    name: str
    """Such as `iteration-3`."""
    manifest: Manifest
    runs: list[StoredRun]
    preferences: list[Preference] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    first_model: "Results | None" = None
    """For a later model of a matrix, the results of the same agent's first."""
    imported: Imported | None = None
