"""What is hidden in a text or a file, and what is left as it is."""

import base64
import bz2
import gzip
import html
import io
import json
import lzma
import random
import sqlite3
import tarfile
import textwrap
import zipfile
import zlib
from urllib.parse import quote

import pytest

from skill_evals_runner.calls.actions import Shell
from skill_evals_runner.events import AgentText, Answer, Gap, NoToolCalls, ToolCall, ToolResult
from skill_evals_runner.job import AgentSpec, File, Job, Outcome
from skill_evals_runner.secrets import redaction
from skill_evals_runner.secrets.credentials import handed_over
from skill_evals_runner.secrets.given import conceal_ignored
from skill_evals_runner.secrets.own_words import own_words
from skill_evals_runner.secrets.redacted_outcome import redacted
from skill_evals_runner.secrets.redaction import SALT, Redactor, Restorer, concealed_files
from tests.support.markers import found_in, readings

TOKEN = "zq81Kv7wxj42Ph9mTT07"


@pytest.fixture(autouse=True)
def nothing_concealed(monkeypatch):
    monkeypatch.setattr(redaction, "_concealed", set())
    monkeypatch.setattr(redaction, "_passwords", set())
    monkeypatch.setattr(redaction, "_ignored", {})


def hidden_and_undone(text, secrets=None):
    """The text as it is stored, after checking that it can be put back."""
    marks = []
    stored = Redactor(secrets).text(text, marks)
    assert Restorer(SALT, marks, secrets or (), concealed_files()).text(stored, marks) == text
    return stored


@pytest.mark.parametrize("seed", range(40))
def test_a_secret_is_hidden_anywhere_in_base64(seed):
    rng = random.Random(seed)
    secret = "".join(rng.choices("bcdfg0123456789?>~", k=rng.randrange(12, 130)))
    raw = rng.randbytes(rng.randrange(90)) + secret.encode() + rng.randbytes(rng.randrange(9))
    encoded = rng.choice([base64.b64encode, base64.urlsafe_b64encode])(raw).decode()
    width = rng.choice([60, 64, 76, 1000])
    between = rng.choice(["\n", "\r\n", "\\n", "\n    ", "\n    12\t", " "])
    lines = [encoded[at : at + width] for at in range(0, len(encoded), width)]
    others = [f"other-secret-{number}" for number in range(rng.choice([0, 9]))]  # Many are sought in another way.

    stored = hidden_and_undone(between.join(lines), [secret, *others])

    left = stored.replace(between, "").replace("[redacted]", "")
    assert len(left) <= len(encoded) - len(secret) * 4 // 3 + 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SLACK_WEBHOOK_URL", f"https://hooks.example.invalid/services/T01/B02/{TOKEN}"),
        ("ALERT_HOOK", "https://push.example.invalid/my-topic"),
        ("ZAP", "https://hooks.example.invalid/hooks/catch/123456/b1c2d3e/"),
        ("CHAT", f"https://chat.example.invalid/api/webhooks/1234/{TOKEN}"),
        ("BOT", f"https://api.example.invalid/bot12345:{TOKEN}/send"),
        ("PING", "https://ping.example.invalid/5f2b9c1e-7a3d-4e8f-b6c0-91d2e3f4a5b6"),
        ("STRIPE", f"sk_live_{TOKEN}"),
        ("SESSION_ID", TOKEN),
        ("PRIMARY_KEY", TOKEN),
        ("AUTH_URL", f"https://example.invalid/login/{TOKEN}"),
    ],
)
def test_a_credential_that_is_handed_over_is_hidden(name, value):
    assert hidden_and_undone(f"Used {value} today.", handed_over({name: value})) == "Used [redacted] today."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_URL", "https://api.example.invalid/v1/orders?page=2"),
        ("WEBHOOK_DOCS_URL", "https://docs.example.invalid/webhooks"),
        ("API_URL", "https://api.example.invalid/webhooks/v2"),
        ("ISSUE", "https://git.example.invalid/tea/react-hooks/issues/12345"),
        ("WEBHOOK_URL", "http://localhost:8080/hook"),
        ("SOURCE", "https://git.example.invalid/tea/shop/commit/0123456789abcdef0123456789abcdef01234567"),
        ("RELEASE", "0123456789abcdef0123456789abcdef01234567"),
        ("TENANT_ID", "5f2b9c1e-7a3d-4e8f-b6c0-91d2e3f4a5b6"),
        ("ENGINE", "claude-sonnet-4-5-20250929"),
        ("AWS_REGION", "ap-southeast-2"),
        ("MAX_TOKENS", "10000000"),
        ("SORT_KEY", "created_at"),
        ("AUTH_URL", "http://localhost:3000/login"),
        ("HANDLER", "DefaultOrderProcessingHandler"),
    ],
)
def test_a_harmless_value_that_is_handed_over_stays(name, value):
    assert Redactor(handed_over({name: value})).text(value) == value


@pytest.mark.parametrize(
    "stored",
    [
        "postgres://postgres:[redacted]@db/postgres",
        "POSTGRES_PASSWORD: [redacted]",
        'PGPASSWORD="[redacted]" psql -U postgres',
        '{"user": "postgres", "password": "[redacted]"}',
        "The password is `[redacted]`.",
        "login --password [redacted]; curl -u postgres:[redacted] db; mysql -p[redacted]",
        "CREATE USER shop WITH PASSWORD '[redacted]';",
        "The value:\n[redacted]\n",
        '{"Authorization": "Basic [redacted]"}',
        "image: postgres:16",
        "depends_on:\n  - postgres\nUse postgres, or postgresql.",
    ],
)
def test_a_password_that_is_an_ordinary_word_is_hidden_only_as_a_password(stored):
    assert hidden_and_undone(stored.replace("[redacted]", "postgres"), ["postgres"]) == stored


@pytest.mark.parametrize(
    ("name", "value", "password", "stored"),
    [
        ("DB_PASSWORD", "{}", "hunter2", "DB_PASSWORD=[redacted]\nI used [redacted], and not hunter20."),
        ("DB_PW", "{}", "test", "DB_PW=[redacted]\nRun the test."),
        ("DB_PASSWORD", "{}", "test", "[redacted]\n"),
        ("DB_PASSWORD", "{}", "test", "src\ntest\nREADME.md\n"),
        ("DB", "mysql://root:{}@db", "root", "mysql://root:[redacted]@db as root, with password: [redacted]"),
        ("DB", "Server=db;Password={};Port=1", "tea42", "It is [redacted]."),
        ("API_TOKEN", "{}", "abc123", "It is [redacted]."),
        ("DB_PASSWORD", "{}", "false", "password: false"),
        ("GROUP_KEY", "{}", "name", "key: name"),
        ("AUTH", "{}", "oauth2", "auth: oauth2"),
    ],
)
def test_a_short_password_of_a_variable_is_hidden_where_it_stands_as_one(name, value, password, stored):
    variables = {name: value.format(password)}
    redaction.conceal(*handed_over(variables))
    redaction.conceal_passwords(variables.items())
    marks = []
    text = stored.replace("[redacted]", password)
    assert Redactor().text(text, marks) == stored
    assert Restorer(SALT, marks, handed_over(variables)).text(stored, marks) == text


@pytest.mark.parametrize("password", ["shell", "command", "hook", "final", "calls"])
def test_a_password_that_is_a_word_of_the_transcripts_format_does_not_break_it(password):
    conceal_ignored([File(path=".env", content=f"PASSWORD={password}\n".encode(), ignored=True)], [])
    events = (
        ToolCall(name="Bash", by="hook", actions=(Shell(command="ls"),)),
        AgentText(text="Done.", role="final"),
        Gap(of="calls", reason="Lost."),
    )
    assert redacted(Outcome(status="completed", events=events), []).events == events


def tarred(content, name="site/a.txt"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for member, data in ((name, content), ("site/" + "b" * 120, b"The second file.")):
            info = tarfile.TarInfo(member)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def zipped(content, name="a.txt"):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return packed.getvalue()


def in_two_streams(content):
    return gzip.compress(content[:9]) + gzip.compress(content[9:])


def database(content):
    with sqlite3.connect(":memory:") as connection:
        connection.execute("create table keys (value)").execute("insert into keys values (?)", [content.decode()])
    return connection.serialize()


def stored_as(content, had_secrets=True):
    redaction.conceal(TOKEN)
    outcome = Outcome(status="completed", outputs=(File(path="out", content=content),))
    return redacted(outcome, [], had_secrets=had_secrets)


@pytest.mark.parametrize("seed", range(30))
def test_an_archive_is_stored_whole_and_readable(seed):
    rng = random.Random(seed)
    content = f"key = {TOKEN}; and the rest\n".encode()
    for _ in range(rng.randrange(1, 4)):
        content = rng.choice([tarred, zipped, gzip.compress, bz2.compress, lzma.compress, in_two_streams])(content)

    outcome = stored_as(content)

    (stored,) = outcome.outputs
    assert b"key = [redacted]; and the rest\n" in readings(stored.content)
    assert not found_in(stored.content, [TOKEN])
    marks = outcome.redactions.contents["out"]
    undone = Restorer(SALT, marks, [TOKEN]).content(stored.content, marks)
    assert f"key = {TOKEN}; and the rest\n".encode() in readings(undone)


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_a_secret_is_hidden_in_the_name_of_a_member(pack):
    (stored,) = stored_as(pack(b"Tea.", f"{'long/' * 30}{TOKEN}.txt")).outputs
    assert b"Tea." in readings(stored.content)
    assert not found_in(stored.content, [TOKEN])


def test_a_text_in_utf_16_stays_readable():
    (stored,) = stored_as(f"key = {TOKEN}.".encode("utf-16")).outputs
    assert stored.content.decode("utf-16") == "key = [redacted]."


@pytest.mark.parametrize(
    "make",
    [
        database,
        lambda secret: zipped(database(secret)),
        lambda secret: b"%PDF-1.4\n(" + secret + b") Tj",
        lambda secret: b"%PDF-1.4\nstream\n" + zlib.compress(b"(" + secret * 9 + b") Tj") + b"\nendstream",
        lambda secret: gzip.compress(secret * 9 + random.Random(0).randbytes(500))[:-100],
        lambda secret: b"7z\xbc\xaf\x27\x1c\0\x04",
    ],
    ids=["database", "zipped database", "PDF", "compressed PDF", "cut gzip", "7z"],
)
def test_a_file_that_hiding_would_corrupt_is_left_out_and_named(make):
    outcome = stored_as(make(TOKEN.encode()))
    assert (outcome.outputs, list(outcome.left_out)) == ((), ["out"])
    assert outcome.notes[0].endswith(": out")
    assert not found_in(outcome.model_dump_json(), [TOKEN])


@pytest.mark.parametrize(
    "content", [tarred(b"Tea."), zipped(database(b"Tea.")), b"7z\xbc\xaf\x27\x1c\0", b"PK\x03\x04"]
)
def test_a_file_without_a_secret_is_stored_byte_for_byte(content):
    assert stored_as(content, had_secrets=False).outputs[0].content == content


def ignored(path, content):
    return File(path=path, content=content.encode(), ignored=True)


MINIFIED = 'var e={key:t1.value,token:"keyword.control"},n="ABCDEFGHIJKLMNOP0123456789";e.apiKey=r2.settings;'
SETTINGS = "PORT=5432\nMODE=production\nPASSWORD=tea42\nDOOR=green-door-at-the-back\nSHOP_TOKEN=abcd1234\n"
SERVERS = json.dumps({"mcpServers": {"shop": {"type": "stdio", "args": ["--api-key", "first-one"]}}}, indent=2)
CODE = textwrap.dedent(f"""
    import json
    API_KEY = "{TOKEN}"
    def price_of(order, discount_for_regulars):
        total = sum(line.price * line.count for line in order)
        return total * (1 - discount_for_regulars)
    if __name__ == "__main__":
        print("Order placed")
""")
PHRASE = "correct horse battery staple"
HEAD = '<!DOCTYPE html>\n<html lang="en">\n<meta charset="UTF-8">\n<meta name="viewport" content="width=500">\n'
IMPORTS = "#!/usr/bin/env python3\nimport argparse\nimport subprocess\nfrom pathlib import Path\nimport json\n"
WORDING = ";".join(f'n("must be {number} or more")' for number in range(100, 130))
TABLE = "".join(f"{number},Guest {number},Mill Lane {number * 7}\n" for number in range(20_000))


@pytest.mark.parametrize(
    ("path", "content", "printed", "stored"),
    [
        ("prod.env", SETTINGS, f"It says:\n{SETTINGS}Done.", "It says:\n[redacted]\nDone."),
        ("prod.env", SETTINGS, "prod.env:3:PASSWORD=tea42\n", "prod.env:3:[redacted]\n"),
        ("prod.env", SETTINGS, "Use abcd1234 at green-door-at-the-back.", "Use [redacted] at [redacted]."),
        ("prod.env", SETTINGS, "PORT=5432\nMODE=production\nIn production.", None),
        ("prod.env", SETTINGS, "1\tMODE=production\n2\tPASSWORD=tea42", "1\t[redacted]\n2\t[redacted]"),
        (".mcp.json", SERVERS, "The key is first-one.", "The key is [redacted]."),
        (".mcp.json", SERVERS, '{\n  "mcpServers": {\n    "till": {\n      "type": "stdio",\n', None),
        ("notes.md", "## Overview\nAnn owes us 40 pounds.\nTea\n", "## Overview\nTea", None),
        ("notes.md", "## Overview\nAnn owes us 40 pounds.\n", "Note: Ann owes us 40 pounds. OK", "Note: [redacted] OK"),
        ("local.py", CODE, 'import json\nif __name__ == "__main__":\nOrder placed', None),
        ("local.py", CODE, "\n".join(CODE.splitlines()[3:6]), "[redacted]\n    [redacted]\n    [redacted]"),
        ("dist/shop.py", CODE, CODE, "\n[redacted]\n"),
        ("dist/shop.js", MINIFIED, 'e.apiKey=r2.settings; token:"keyword.control"', None),
        ("dist/shop.js", f'{MINIFIED}e.passphrase="{PHRASE}"', f"Say {PHRASE}.", "Say [redacted]."),
        ("out/door.txt", f"Staff only\n{PHRASE}\n", f"Say {PHRASE}.", "Say [redacted]."),
        ("dist/shop.js", f'{MINIFIED}e.apiKey="{TOKEN}"', TOKEN, "[redacted]"),
        ("lib/notes.md", "Ann owes us 40 pounds.", "Ann owes us 40 pounds.", "[redacted]"),
        ("guests.csv", TABLE, "> 19999,Guest 19999,Mill Lane 139993\nGuest 7", "> [redacted]\nGuest 7"),
        ("local.py", f'{CODE}DOOR = "{PHRASE}"', f"Say {PHRASE}.", "Say [redacted]."),
        ("dist/shop.js", f"{MINIFIED}login('ann','{PHRASE}')", f"Say {PHRASE}.", "Say [redacted]."),
        ("door.html", f"{HEAD}<p>\n  {PHRASE}\n</p>", f"Say {PHRASE}.", "Say [redacted]."),
        ("dist/shop.js", f'{MINIFIED}console.log("Your order is placed")', "Your order is placed", None),
        ("dist/shop.js", f'{MINIFIED}throw new TypeError("no such tea here")', "no such tea here", None),
        ("dist/shop.js", WORDING, "must be 100 or more", None),
        ("dist/shop.html", f'{HEAD}<p class="flex items-center gap-4">', f'{HEAD}"flex items-center gap-4"', None),
        ("local.py", IMPORTS + CODE, IMPORTS, None),
        ("notes.txt", "To do\nimport duty is owed by Ann\n", "import duty is owed by Ann", "[redacted]"),
        ("guests.txt", "ann@firma.md\nbob@firma.md\n", "Ask ann@firma.md", "Ask [redacted]"),
        ("feeds.txt", "Feeds\nhttps://shop.example/ledger.json\n", "https://shop.example/ledger.json", "[redacted]"),
    ],
    ids=range(29),
)
def test_what_is_hidden_of_an_ignored_file(path, content, printed, stored):
    conceal_ignored([ignored(path, content)], [])
    assert hidden_and_undone(printed) == (stored or printed)


def test_what_the_author_also_shares_is_not_hidden_unless_it_is_a_credential():
    conceal_ignored([ignored("prod.env", SETTINGS)], ["DOOR=green-door-at-the-back\nTry abcd1234."])
    assert hidden_and_undone("DOOR=green-door-at-the-back\nabcd1234") == "DOOR=green-door-at-the-back\n[redacted]"


@pytest.mark.parametrize(
    ("path", "content", "secret"),
    [
        ("shop.sh", "set -a\nexport SHOP_PASSWORD={}\n", "summer2024x"),
        ("local_settings.py", 'DEBUG = True\nDB_PASSWORD = "{}"\n', "blue-kettle-song"),
        ("account.yml", "id: 1\naws: {}\n", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYzq81mKEY0a"),
        ("logins.csv", "user,password\nann,{}\n", "Xy7!pq2#Lm"),
        ("pgpass", "db:5432:shop:ann:{}\n", "Wint3r-is-here"),
        ("login.json", '{{"user": "ann", "pw": "{}"}}', "S3cr3t!9"),
        ("keys.txt", "Use {} in CI.\n", "3f786850e387550fdab836ed7e6dc881de23001b"),
        ("cookies.txt", "shop.example\tTRUE\t/\tFALSE\t0\tsid\t{}\n", "k9Q/x7+Lm2"),
        ("cookies.txt", "shop.example\tTRUE\t/\tFALSE\t0\tsid\t{}\n", "a1b2c3d4e5/f6a7b8c9d0"),
        ("headers.txt", "Cookie: theme=dark; visit={}; lang=en\n", "green/door/back"),
        ("prod.env", "PORT=80\nBUCKET={}\n", "acme-private/backups-2024"),
        ("prod.env", "PORT=80\nWIKI={}\n", "https://wiki.example.invalid/merger"),
        ("prod.env", "PORT=80\nVISIT={}\n", "/k9qx7lm2/ab3cd"),
        ("prod.env", "PORT=80\nPASSWORD={}\n", "tea42"),
        ("prod.env", "PORT=80\nDB=mysql://ann:{}@db/shop\n", "t3a!"),
        ("login.json", '{{"user": "ann", "pin": "{}"}}', "4711"),
        ("local_settings.py", 'DEBUG = True\nDB_PASSWORD = "{}"\n', "tea42"),
        ("logins.csv", "user,password\nann,{}\n", "tea42"),
        (".netrc", "machine shop login ann password {}\n", "tea42"),
        ("password.txt", "{}\n", "tea42"),
    ],
)
def test_a_password_from_an_ignored_file_is_hidden_on_its_own(path, content, secret):
    conceal_ignored([ignored(path, content.format(secret))], [])
    assert hidden_and_undone(f"Signed in with {secret} today.") == "Signed in with [redacted] today."


@pytest.mark.parametrize(
    ("password", "stored"),
    [
        ("kettle", '{"password": "[redacted]"}'),
        ("kettle", "| PASSWORD | [redacted] |"),
        ("kettle", "It is:\n[redacted]\n"),
        ("kettle", "Put the kettle on."),
        ("tea42", "ann:[redacted] and \\n[redacted], but not tea420 or greentea42"),
        ("false", "password: false"),
        ("${PW}", "password: ${PW}"),
    ],
)
def test_a_short_password_from_an_ignored_file_is_hidden_however_it_is_laid_out(password, stored):
    conceal_ignored([ignored("prod.env", f"PORT=80\nPASSWORD={password}\n")], ["A kettle is needed."])
    assert hidden_and_undone(stored.replace("[redacted]", password)) == stored


@pytest.mark.parametrize("user", ["a", "an", "ann"])
def test_a_short_password_from_an_ignored_file_is_hidden_in_a_basic_header(user):
    conceal_ignored([ignored("prod.env", "PORT=80\nPASSWORD=tea42\n")], [])
    assert "[redacted]" in hidden_and_undone(base64.b64encode(f"{user}:tea42".encode()).decode())


@pytest.mark.parametrize(
    "value",
    [
        "/usr/bin", "/usr/local/bin:/usr/bin", "/usr/lib/x86_64-linux-gnu", "/opt/Python3.11/bin", "~/.config/shop",
        "./node_modules/.bin", "src/components/OrderForm2.tsx", "application/json", "America/New_York",
        "http://localhost:3000/orders", "postgres",
    ],
)  # fmt: skip
def test_an_ordinary_value_of_an_ignored_file_stays(value):
    conceal_ignored([ignored("prod.env", f"PORT=80\nWHERE={value}\nPWD=/usr/bin\nDB_PASSWORD=postgres\n")], [])
    printed = f"Use {value} with image: postgres:16, as postgres:postgres."
    assert hidden_and_undone(printed) == printed


@pytest.mark.parametrize("spell", [bytes.hex, lambda raw: raw.hex().upper(), lambda raw: raw.hex(" ")])
def test_a_secret_is_hidden_in_hexadecimal(spell):
    assert hidden_and_undone(f"It is {spell(TOKEN.encode())}.", [TOKEN]) == "It is [redacted]."


@pytest.mark.parametrize("seed", range(20))
def test_a_whole_ignored_file_is_hidden_in_every_spelling(seed):
    rng = random.Random(seed)
    content = "".join(rng.choices("abc é'\"\\/<&$\n", weights=[30, 30, 30, *[1] * 10], k=rng.randrange(20, 900)))
    content = content.strip()
    conceal_ignored([ignored("local.py", content)], [])
    raw = content.encode()
    for printed in (json.dumps(content), repr(content), quote(raw), html.escape(content), raw.hex()):
        assert hidden_and_undone(printed).strip("'\"") == "[redacted]"
    assert len(hidden_and_undone(base64.b64encode(b"a" + raw).decode())) < 20


def in_base64(pack, encode=base64.b64encode):
    return lambda raw: encode(pack(raw)).decode().strip()


def dumped(row):
    """Prints as a program does that gives 16 bytes to a row."""

    def dump(raw):
        rows = {at: raw[at : at + 16] for at in range(0, len(raw), 16)}
        return "\n".join(row(at, part, part.decode().replace("\n", ".")) for at, part in rows.items())

    return dump


BLOCKS = {
    "gzip": in_base64(gzip.compress),
    "wrapped gzip": in_base64(gzip.compress, base64.encodebytes),
    "escaped gzip": lambda raw: in_base64(gzip.compress, base64.encodebytes)(raw).replace("\n", "\\n"),
    "URL-safe gzip": in_base64(gzip.compress, base64.urlsafe_b64encode),
    "cut gzip": in_base64(lambda raw: gzip.compress(raw)[:-6]),
    "tar.gz": in_base64(lambda raw: gzip.compress(tarred(raw))),
    "twice": in_base64(lambda raw: gzip.compress(base64.b64encode(gzip.compress(raw)))),
    "zlib": in_base64(zlib.compress),
    "zip": in_base64(zipped),
    "bzip2": in_base64(bz2.compress),
    "xz": in_base64(lzma.compress),
    "xxd": dumped(lambda at, part, shown: f"{at:08x}: {part.hex(' ', -2):39}  {shown}"),
    "hexdump -C": dumped(lambda at, part, shown: f"{at:08x}  {part[:8].hex(' ')}  {part[8:].hex(' '):23}  |{shown}|"),
    "od -tx1": dumped(lambda at, part, _: f"{at:07o} {part.hex(' ')}"),
    "od -An -tx1": dumped(lambda at, part, _: f" {part.hex(' ')}"),
}


@pytest.mark.parametrize("encode", BLOCKS.values(), ids=BLOCKS)
def test_an_encoded_block_is_hidden_only_if_it_holds_a_secret(encode):
    redactor = Redactor([TOKEN])
    for lead in range(0, 20, 3):
        harmless = f"Here:\n{encode(b'Tea. ' * lead + b'Nothing but tea in here.')}\n\nDone."
        assert redactor.text(harmless) == harmless

        marks = []
        raw = b"Tea. " * lead + f"key = {TOKEN}\n".encode() + b"More tea. " * lead
        stored = redactor.text(f"Here:\n{encode(raw)}\n\nDone.", marks)
        assert stored.replace("=", "") == "Here:\n[redacted]\n\nDone."
        assert not Restorer(SALT, marks, [TOKEN]).knows(marks)


@pytest.mark.parametrize("seed", range(20))
def test_text_that_only_looks_encoded_stays(seed):
    rng = random.Random(seed)
    pieces = ["H4sI", "UEsDB", "QlpoO", "/Td6WFo", " eJw", "00000010:", "0000010", " 7a", " 7a7", "A", "\\/", "=", "\n"]
    text = "".join(rng.choices(pieces, k=300))
    assert Redactor([TOKEN]).text(text) == text


SUBJECT = "fix(api): Handle a missing user"
NO_CALLS = [NoToolCalls()]


def shell(command, output=None):
    call = ToolCall(id=command, name="Bash", input={"command": command})
    return [call] if output is None else [call, ToolResult(id=command, output=output)]


@pytest.mark.parametrize(
    ("path", "instructions", "events", "is_spared"),
    [
        ("last.log", "Append to last.log.", NO_CALLS, True),
        ("last.log", "", shell(f"git commit -m '{SUBJECT}'", f"[main] {SUBJECT}"), True),
        ("last.log", "", shell("grep -r fix .", SUBJECT), False),
        ("last.log", "", shell("grep -r Second .", "Second try, on Friday"), False),
        ("last.log", "", shell("rev last.log", "resu gnissim"), False),
        ("last.log", "", shell("xxd *", BLOCKS["xxd"](SUBJECT.encode())), False),
        ("last.log", "", shell("ls"), False),
        ("last.log", "", [], False),
        ("last.log", "", [*NO_CALLS, Gap(of="calls", reason="Lost.")], False),
        ("last.log", "", [*NO_CALLS, AgentText(text=TOKEN)], False),
        ("last.log", "So far: !`cat *.log`", NO_CALLS, False),
        ("last.log", "See @logs/last.log", NO_CALLS, False),
        (".env", "Never add `@app.route('/.env')`, or send @secrets.env.", NO_CALLS, True),
        (".env", "", shell("node -p process.env.CI > .env.example", ""), True),
        (".env", "", shell(". ./.env; true", ""), False),
        ("CLAUDE.local.md", "", NO_CALLS, False),
    ],
)
def test_a_line_is_spared_only_if_the_model_cannot_have_seen_the_file(path, instructions, events, is_spared):
    log = ignored(path, f"Second try, on Friday\n{SUBJECT}\n{TOKEN}\n")
    files = (log, File(path="SKILL.md", content=instructions.encode()))
    conceal_ignored(files, [])
    job = Job(agent=AgentSpec(name="cmd"), turns=("Commit.",), files=files)

    spared = own_words(job, [*events, Answer(text=SUBJECT)])

    assert Redactor(spared=spared).text(f"{SUBJECT} {TOKEN}") == f"{SUBJECT if is_spared else '[redacted]'} [redacted]"


def test_a_line_that_is_part_of_a_shared_line_is_not_hidden():
    conceal_ignored([ignored("last.log", f"Second try\n{SUBJECT}\n")], [f"For example: git commit -m '{SUBJECT}'"])
    assert hidden_and_undone(SUBJECT) == SUBJECT


@pytest.mark.parametrize(
    ("events", "output", "may_hide_work"),
    [
        ([Answer(text=SUBJECT)], "", True),
        ([Answer(text="It is tea42.")], "", True),
        ([], SUBJECT, True),
        (shell(f"git commit -m '{SUBJECT}'"), "", True),
        (shell("git log", SUBJECT), "", False),
        ([Answer(text=f"The key is {TOKEN}.")], "", False),
        ([Answer(text="Nothing.")], "", False),
    ],
)
def test_a_run_is_marked_if_what_is_hidden_may_be_its_own_work(events, output, may_hide_work):
    conceal_ignored([ignored("last.log", f"{SUBJECT}\nAPI_KEY={TOKEN}\nPASSWORD=tea42\n")], [])
    outputs = (File(path="out.txt", content=output.encode()),)
    outcome = redacted(Outcome(status="completed", events=(*events, AgentText(text=TOKEN)), outputs=outputs), [])
    assert outcome.redactions.may_hide_work == may_hide_work
