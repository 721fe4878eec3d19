"""Notice secrets and personal data in what is about to be sent to a model. A message never repeats the match."""

import re
from collections.abc import Iterator, Sequence

from skill_evals.suites.model import Fixture
from skill_evals.suites.parsing.problems import ProblemLog

_BYTES_SCANNED = 256_000
_PLACEHOLDER = re.compile(r"example|dummy|fake|placeholder|your|change_?me|xxxx|\*\*\*", re.IGNORECASE)
_TEST_CARDS = ("4111111111111111", "4242424242424242", "5555555555554444", "378282246310005")
_CARD = "a payment card number"
KINDS = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----",
    "an access token": (
        r"\b(?:sk-(?=[\w-]{0,60}\d)[\w-]{24,}|[sr]k_live_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|xox[abprs]-[\w-]{20,}|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,}"
        r"|eyJ[\w-]{10,500}\.eyJ[\w-]{10,})"
    ),
    "a password": (
        r"://[\w.-]{1,64}:(?!pass(?:word)?@)[^\s:@/$<{]{6,64}@"
        r"|(?i:password|secret|api_?key)[\"']? ?[:=] ?[\"']?(?=[\w+/!@#-]{0,60}\d)[\w+/!@#-]{12,}(?![\w(.])"
    ),
    "a social security number": r"\b(?!000|666|9|123-45-6789)\d{3}-(?!00)\d{2}-(?!0000)\d{4}(?![\w-])",
    _CARD: r"(?<![\w.-])(?:4\d{3}|5[1-5]\d\d)([ -]?)\d{4}\1\d{4}\1\d{4}(?![\w-]|\.\d)",
    "a personal email address": r"\w@(?:gmail|yahoo|hotmail|outlook|icloud|aol|protonmail|proton|gmx|qq)\.\w",
    "health data about a person": (
        r"\bMRN[\"']? ?[:#=,] ?[\"']?\w|(?i:\bmedical[ _]record[ _](?:number|no)\b[\"']? ?[:#=,]"
        r"|\bpatient[ _]?(?:name|id)[\"']? ?[:=,] ?[\"']?\w)"
    ),
}


def lint_inputs(prompts: Sequence[str], fixtures: Sequence[Fixture], log: ProblemLog) -> None:
    """Warns of each kind of secret or personal data that the prompts or the fixtures seem to hold."""
    for kind in _kinds_in("\n".join(prompts)):
        log.warn(f"the prompt seems to hold {kind}, which would be sent to the model and stored with the runs")
    for fixture in fixtures:
        try:
            text = _start_of(fixture)
        except OSError as error:
            log.error(f"fixture {fixture.path} cannot be read: {error.strerror}")
            continue
        for kind in _kinds_in(text):
            log.warn(f"fixture {fixture.path} seems to hold {kind}, which the agent may send to the model")


def _start_of(fixture: Fixture) -> str:
    if not fixture.source:
        return (fixture.content or "")[:_BYTES_SCANNED]
    with fixture.source.open("rb") as file:
        start = file.read(_BYTES_SCANNED)
    return "" if b"\0" in start else start.decode("utf-8", "replace")


def _kinds_in(text: str) -> Iterator[str]:
    for kind, pattern in KINDS.items():
        matches = (match[0] for match in re.finditer(pattern, text, re.ASCII) if not _PLACEHOLDER.search(match[0]))
        if kind == _CARD:
            matches = (match for match in matches if _is_card(match))
        if any(matches):
            yield kind


def _is_card(number: str) -> bool:
    """Whether the Luhn check digit is right, and it is not a number that payment providers publish for tests."""
    digits = re.sub(r"\D", "", number)
    total = 0
    for place, digit in enumerate(reversed(digits)):
        value = 2 * int(digit) if place % 2 else int(digit)
        total += value // 10 + value % 10
    return total % 10 == 0 and digits not in _TEST_CARDS
