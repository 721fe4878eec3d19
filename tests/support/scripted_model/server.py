"""The server, which picks the dialect of each request by its path."""

import json

from tests.support import scripted_api
from tests.support.scripted_api import Error, Hang, ScriptedAPI
from tests.support.scripted_model.actions import Rejection, play
from tests.support.scripted_model.chat import Chat
from tests.support.scripted_model.copilot import CopilotChat
from tests.support.scripted_model.gemini import Gemini, GeminiAtOnce, Router
from tests.support.scripted_model.messages import Messages
from tests.support.scripted_model.responses import Responses

_STREAMS = {"/responses": Responses, "/chat/completions": Chat, ":streamGenerateContent": Gemini}
_AT_ONCE = {":generateContent": GeminiAtOnce}


class _Handler(scripted_api._Handler):
    def do_CONNECT(self):
        self.server.elsewhere.append(self.path)
        self._error(Error(403, "this proxy leads nowhere"))

    def do_POST(self):
        route = self.path.split("?")[0]
        api = next((api for ending, api in (_STREAMS | _AT_ONCE).items() if route.endswith(ending)), None)
        if api is None:
            return self._serve()
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if api is Chat and CopilotChat.is_asked_by(body):
            api = CopilotChat
        action = self.server.decide(api(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        self.close_connection = True
        if isinstance(action, Error):
            action = Rejection(action.status, {"code": action.status, "message": action.message}, action.headers)
        if isinstance(action, Rejection):
            return self._json(action.status, {"error": action.error}, action.headers)
        if isinstance(action, Hang):
            return self.server.stopping.wait()
        if isinstance(action, dict):
            return self._json(200, action, {})
        self._start_stream()
        for event in action:
            data = f"data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        return self.wfile.write(b"0\r\n\r\n")


class ScriptedModel(ScriptedAPI):
    """`script` is the policy, and may be replaced between runs. `shown` holds every model request.

    As an agent's proxy, it refuses every other host, and lists those that were asked for in `elsewhere`.
    """

    def __init__(self, script=None):
        super().__init__(lambda request: self.decide(Messages(request.path, request.headers, request.body)))
        self.RequestHandlerClass = _Handler
        self.script = script or play()
        self.shown, self.elsewhere = [], []
        self.router = Router()

    def decide(self, shown):
        if isinstance(shown, GeminiAtOnce) and shown.is_routing:
            return self.router.answer(shown)
        self.shown.append(shown)
        return shown.answer(self.script(shown))
