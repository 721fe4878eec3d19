"""As much of a transcript as fits in a page, with its long texts folded."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from skill_evals import wording
from skill_evals.report.html.previews import ByteBudget
from skill_evals.report.html.text import TextRenderer
from skill_evals.report.html.transcript import Form, Step, StepText, every_step

_STEPS = 400
_LEAST_CHARACTERS = 4_000
_MOST_CHARACTERS = 50_000
"""Of one text. Between the two, it depends on the room that the run has."""
_OPEN_LINES = {"plain": 6, "diff": 16}
_OPEN_CHARACTERS = 1_000


@dataclass(frozen=True)
class ShownText:
    """A text of a step. Markdown has `html`, and the others have a part that is open and a part that is folded."""

    form: Form
    html: Markup | None = None
    start: str = ""
    folded: str = ""

    @property
    def fold_label(self) -> str:
        lines = self.folded.count("\n") + 1
        return wording.count(lines, "more line") if lines > 1 else "The rest"


@dataclass(frozen=True)
class ShownStep:
    """A step, with its texts as the page shows them."""

    step: Step
    body: list[ShownText]
    result: ShownText | None
    inner: list["ShownStep"]


@dataclass(frozen=True)
class Transcript:
    """The steps that fit in the page, and a link to the whole transcript."""

    steps: Sequence[ShownStep] = ()
    link: str | None = None
    note: str | None = None
    total: int = 0
    errors: int = 0
    """Both count every step, whether or not it fits."""


def fitted(steps: Sequence[Step], link: str | None, budget: ByteBudget, renderer: TextRenderer) -> Transcript:
    everything = list(every_step(steps))
    share = budget.left // max(1, min(len(everything), _STEPS))
    fitter = _Fitter(budget, renderer, min(max(share, _LEAST_CHARACTERS), _MOST_CHARACTERS))
    shown = fitter.fit(steps)
    left_out = len(everything) - fitter.shown
    note = f"{wording.count(left_out, 'more step')} did not fit here." if left_out else None
    errors = sum(step.fault is not None and not step.is_mock for step in everything)
    return Transcript(shown, link, note, len(everything), errors)


@dataclass
class _Fitter:
    """Takes steps in order, until the budget or the limit on steps is reached."""

    budget: ByteBudget
    renderer: TextRenderer
    most_characters: int
    shown: int = 0

    def fit(self, steps: Sequence[Step]) -> list[ShownStep]:
        fitting = []
        for step in steps:
            if not self.budget.left or self.shown == _STEPS:
                break
            self.shown += 1
            self.budget.take(len(step.subject))
            body = list(map(self._text, step.body))
            result = self._text(step.result) if step.result else None
            fitting.append(ShownStep(step, body, result, self.fit(step.inner)))
        return fitting

    def _text(self, written: StepText) -> ShownText:
        text = self._cut(written.text.rstrip())
        if written.form == "markdown":
            return ShownText("markdown", html=self.renderer.markdown(text, images=lambda source: None))
        lines = text.split("\n")
        open_lines = _OPEN_LINES[written.form]
        if len(lines) <= open_lines + 2:  # A fold takes a line itself.
            open_lines = len(lines)
        start = "\n".join(lines[:open_lines])
        if written.form == "plain":
            start = start[:_OPEN_CHARACTERS]
        return ShownText(written.form, start=start, folded=text[len(start) :].removeprefix("\n"))

    def _cut(self, text: str) -> str:
        """A text that is too long loses its middle, since a program's last lines say how it ended."""
        kept = self.budget.take(min(len(text), self.most_characters))
        if kept == len(text):
            return text
        end = kept // 3
        return f"{text[: kept - end]}\n… ({len(text) - kept:,} more characters) …\n{text[len(text) - end :]}"
