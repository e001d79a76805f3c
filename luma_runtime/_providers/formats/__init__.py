"""The wire formats. To add one, write its file and list it here."""

from luma_runtime._providers.formats.openai_chat import OpenAIChat
from luma_runtime._providers.wire import WireFormat

FORMATS: tuple[type[WireFormat], ...] = (OpenAIChat,)
