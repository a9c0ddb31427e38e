"""The APIs that the proxy understands, one file each."""

from .anthropic import Anthropic
from .api import Api
from .chat import Chat
from .gemini import Gemini
from .responses import Responses

_APIS = (Chat(), Responses(), Anthropic(), Gemini())


def api_at(path: str) -> Api | None:
    return next((api for api in _APIS if api.path.search(path)), None)
