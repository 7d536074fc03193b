"""The three model APIs. Each module reads and writes one of them, whole and as a stream."""

from fuseone.gateway.apis.chat import ChatCompletions
from fuseone.gateway.apis.messages import Messages
from fuseone.gateway.apis.responses import Responses

CHAT, RESPONSES, MESSAGES = ChatCompletions(), Responses(), Messages()
