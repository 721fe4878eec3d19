"""Cutting a skill into its rules, and the warnings of `check` about cases that pass with no work."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.suites import bundle
from skill_evals.suites.bundles import skill_text, with_text
from skill_evals.suites.rules import edited_rules, rules_of, without_rules
from skill_evals_runner.job import Bundle, File
from tests.support.project import case

HEAD = "---\nname: tea\ndescription: Tea.\n---\n"
BODY = """# Tea

Boil the water,
and wait:

```sh
# not a heading
- not an item
```
**Steps:**
1. Warm the pot.
   - Twice in winter.
2. Pour.

   ```
   slowly
   ```

| Leaf | Heat |
|---|---|
| oolong | 85 |

<!-- a note to the author -->

---

> Never stew it.
"""
RULES = [
    (7, "Boil the water,\nand wait:\n\n```sh\n# not a heading\n- not an item\n```"),
    (15, "Warm the pot."),
    (16, "Twice in winter."),
    (17, "Pour.\n\n   ```\n   slowly\n   ```"),
    (25, "| oolong | 85 |"),
    (31, "> Never stew it."),
]


def skill_of(body):
    empty = Bundle(name="tea", description="", body="", files=(File(path="SKILL.md", content=b""),))
    return with_text(empty, (HEAD + body).encode())


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_rule_is_a_paragraph_an_item_or_a_row_with_its_code(project, mark, ending):
    folder = project.write("tea/SKILL.md", mark + (HEAD + BODY).replace("\n", ending)).parent

    skill = bundle(folder)

    assert [(rule.line, rule.text) for rule in rules_of(skill)] == RULES
    assert [rule.heading for rule in rules_of(skill)[:2]] == ["Tea", "Tea > **Steps:**"]
    bare = skill_text(without_rules(skill, rules_of(skill)))
    assert all(kept in bare for kept in ("description: Tea.", "# Tea", "| Leaf | Heat |"))
    assert not any(word in bare for word in ("Boil", "heading", "winter", "slowly", "oolong", "stew"))


@given(
    st.lists(st.sampled_from(["{}", "- {}", "  - {}", "1. {}", "> {}", "    {}", "```", "", "|{}|", "|-|"])),
    st.randoms(),
)
def test_taking_out_rules_takes_their_words_and_no_others(shapes, rng):
    skill = skill_of("\n".join(shape.format(f"word{number}x") for number, shape in enumerate(shapes)))
    rules = rules_of(skill)
    removed = [rule for rule in rules if rng.random() < 0.5]

    left = skill_text(without_rules(skill, removed))

    for word in (f"word{number}x" for number in range(len(shapes))):
        assert sum(word in rule.text for rule in rules) <= 1
        assert (word in left) == (word in skill.body and not any(word in rule.text for rule in removed))
    assert edited_rules(skill, skill) == ([], [])


OOLONG = {"type": "contains", "value": "oolong"}
NO_MINT = {"type": "not_contains", "value": "mint"}


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (case(1, NO_MINT), "an empty answer passes"),
        (case(1, {"type": "regex", "pattern": ".*"}), "an empty answer passes"),
        (case(1, OOLONG, NO_MINT, prompt="Is it oolong?"), 'since that holds "oolong"'),
        (case(1, OOLONG, NO_MINT), None),
        (case(1, OOLONG, "Says why", prompt="Is it oolong?"), None),
        (case(1, OOLONG | {"path": "pot.txt"}, prompt="Write oolong to pot.txt"), None),
        (case(1, NO_MINT, should_trigger=False), None),
        (case(1, {"type": "file_absent", "path": "a"}, files=[{"path": "a", "content": "x"}]), None),
        (case(1, solution="Oolong."), "`solution` must be an object"),
        (case(1, solution={}), "needs an `answer` or a `command`"),
        (case(1, solution={"command": "sh evals/solve.sh"}), "its solution runs evals/solve.sh"),
    ],
)
def test_check_warns_only_of_what_it_can_be_sure_of(project, written, warning):
    project.skill(cases=[written])

    (found,) = project.cli("check", "skills/tea", "--json").json

    about_the_case = [problem["message"] for problem in found["problems"] if "case 1" in str(problem)]
    assert len(about_the_case) == (warning is not None), found["problems"]
    assert all(warning in message for message in about_the_case)


def test_check_runs_none_of_a_suites_code(project):
    touch = f"touch {project.root / 'ran'}"
    script = {"type": "script", "text": "Runs", "command": touch}
    project.skill(cases=[case(1, script, setup=touch, solution={"command": touch})])

    project.cli("check", "skills/tea")

    assert not (project.root / "ran").exists()
