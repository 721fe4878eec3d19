"""A model that does what `doctor --live` asks, and a file that only the reader's home holds."""

import re

from tests.docs.scenes.sandbox import have_bubblewrap
from tests.support.scripted_api import Reply, script, text, tool_use
from tests.support.scripted_judge import judge, with_judge


def run_the_trial_command(request):
    command, word = re.search(r"(echo (tea-\w+) > word.txt)", "".join(request.texts())).groups()
    return script(Reply([tool_use("Bash", command=command)]), Reply([text(word)]))(request)


def have_a_working_key(reader):
    discerning = judge(lambda assertion, work: "oolong" in assertion)
    reader.project.use_api(reader.serve(with_judge(run_the_trial_command, discerning)))


def keep_notes_at_home(reader):
    reader.project.write(reader.project.home / "notes/teas.txt", "oolong,4.50\n")


SCENE = {
    "Checking the set-up": have_bubblewrap,
    "Try the login": have_a_working_key,
    "What runs will lack": keep_notes_at_home,
}
