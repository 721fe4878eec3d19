"""The reader of shell commands."""

import random
import shlex

import pytest

from skill_evals_runner.shell import read_commands, rewritten, variables_in


def words_of(text, **options):
    return [[word.text for word in command.words] for command in read_commands(text, **options)]


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("", []),
        ("a 1; b && c || d | e & f\ng", [["a", "1"], ["b"], ["c"], ["d"], ["e"], ["f"], ["g"]]),
        ("""a 'b; c' "d | \\"e\\"" f\\ g h''i ''""", [["a", "b; c", 'd | "e"', "f g", "hi", ""]]),
        ("a \\\n  b \\\r\n c", [["a", "b", "c"]]),
        ("a b#c # it's; d\ne", [["a", "b#c"], ["e"]]),
        ("(a; b) > c", [["a"], ["b"], []]),
        ('a "$(b "c d")/e" `f`', [["b", "c d"], ["f"], ["a", '$(b "c d")/e', "`f`"]]),
        ("a $( (b) ) <(c)", [["b"], ["c"], ["a", "$( (b) )", "<(c)"]]),
        ("a '$(b)' ${C:-d e} $'f\\'g'", [["a", "$(b)", "${C:-d e}", "f\\'g"]]),
        ("a $((1 << 2))\n((b << 1))\nc", [["a", "$((1 << 2))"], ["((b << 1))"], ["c"]]),
        ("a=(b c) d", [["a=(b c)", "d"]]),
        ("a <<-'END' | b\nc; it's\n\tEND\nd", [["a"], ["b"], ["d"]]),
        ('a "$(b <<END\nc)"\nEND\n)"; d', [["b"], ["a", '$(b <<END\nc)"\nEND\n)'], ["d"]]),
        ("a <<< b\nc", [["a"], ["c"]]),
        ("a 'b; c", [["a", "b; c"]]),
        ('a "b; c', [["a", "b; c"]]),
        ("a $(b c", [["b", "c"], ["a", "$(b c"]]),
        ("a <<END\nb", [["a"]]),
        ("a ) b \\", [["a"], ["b", "\\"]]),
    ],
)
def test_commands_and_their_words(text, commands):
    assert words_of(text) == commands


@pytest.mark.parametrize(
    ("text", "program", "launched"),
    [
        ("make all", "make", "make"),
        ("A=1 B='c d' /usr/bin/env -i python3.12 -u x.py y", "python3.12", "x.py"),
        ("if ! sudo ./x.sh", "./x.sh", "./x.sh"),
        ("< in uv run --quiet x.py", "uv", "x.py"),
        (". lib.sh", ".", "lib.sh"),
        ("bash", "bash", None),
        ("A=1", "", None),
    ],
)
def test_what_a_command_runs(text, program, launched):
    (command,) = read_commands(text)

    assert command.program == program
    assert (command.launched and command.launched.text) == launched


def test_redirections():
    (command,) = read_commands("a <in >out 2>>'my log' 2>&1 &>all b <<END\nbody\nEND\n")

    assert [word.text for word in command.words] == ["a", "b"]
    assert [each.target.text for each in command.redirections if each.reads_file] == ["in"]
    assert [each.target.text for each in command.redirections if each.writes_file] == ["out", "my log", "all"]
    assert [each.document.text for each in command.redirections if each.document] == ["body\n"]


def test_inline_scripts_are_read_only_when_asked_for():
    text = """/bin/bash -lc "a; sh -e -c 'b c'" && grep -c 'd e'"""

    assert words_of(text, inline_scripts=True)[2:] == [["a"], ["sh", "-e", "-c", "b c"], ["b", "c"]]
    assert len(words_of(text)) == 2


def test_variables():
    found = variables_in('$A_1/x "${B}" ${C:-none} $1 $(d)')

    assert [(each.name, each.has_default) for each in found] == [("A_1", False), ("B", False), ("C", True)]


def test_a_word_inside_a_replaced_word_goes_with_it():
    text = 'a "$(b c)" d'
    inner, outer = read_commands(text)

    assert rewritten(text, [(inner.words[1], "X")]) == 'a "$(b X)" d'
    assert rewritten(text, [(outer.words[2], "Z"), (inner.words[1], "X"), (outer.words[1], "Y")]) == "a Y Z"


PIECES = [*"'\"`\\$(){}<>|&;#= \n\r\0é2", "$(", "((", "))", "${", "<<", "END", "\nEND\n", "sh -c ", "tea"]


def test_any_text_is_read_and_its_words_lie_in_order():
    draw = random.Random(1)
    for _ in range(2000):
        text = "".join(draw.choices(PIECES, k=draw.randrange(40)))
        for command in read_commands(text, inline_scripts=True):
            edges = [edge for word in command.all_words for edge in (word.start, word.end)]
            assert edges == sorted(edges) and edges[-1] <= len(text), text
            assert rewritten(text, [(word, text[word.start : word.end]) for word in command.all_words]) == text


def test_quoted_commands_come_back_as_they_were():
    draw = random.Random(2)

    def command():
        return ["".join(draw.choices(PIECES, k=draw.randrange(5))) for _ in range(draw.randint(1, 4))]

    for _ in range(1000):
        commands = [command() for _ in range(3)]
        text = draw.choice(["; ", "&&", " | ", "\n"]).join(map(shlex.join, commands))
        assert words_of(text) == commands, text


@pytest.mark.parametrize("piece", ["$(", '"$(', "`$(", "((", "$((a", "${", "=(", "<<a ", "<<a\n", "'", 'sh -c "$('])
def test_long_broken_text_neither_overflows_nor_hangs(piece):
    assert len(read_commands(piece * 10_000, inline_scripts=True)) <= 10**6
