"""An agent that asks a question and uses what the page's cases give it."""

from tests.docs.tea_shop import use_agent
from tests.support.scripted_judge import is_judge, judge, structured

AGENT = """
import subprocess, urllib.request
emit(type="no_tool_calls")
emit(type="usage", input_tokens=100 + len(prompt) // 4, output_tokens=20, cost_usd=0.01)
if "First ask how many cups" in prompt:
    print("How many cups are you making?")
elif prompt.strip() == "Four.":
    print("Use 12 g of leaves.")
elif "GitHub" in prompt:
    subprocess.run(["gh", "issue", "create", "--title", "The kettle leaks"], check=True)
elif "SHOP_URL" in os.environ:
    urllib.request.urlopen(os.environ["SHOP_URL"], b"oolong")
    print("Ordered.")
else:
    print("About a spoonful for each cup.")
"""


def play_judge_and_user(request):
    if is_judge(request):
        return judge(lambda assertion, work: "How many cups" in work)(request)
    return structured(request, {"replies": []})


def start(reader):
    use_agent(reader.project, AGENT)
    reader.project.use_api(reader.serve(play_judge_and_user))


SCENE = {"Answer its questions": start}
