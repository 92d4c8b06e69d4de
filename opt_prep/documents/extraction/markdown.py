"""Markdown as it reads when it is rendered."""

import re

from markdown_it import MarkdownIt

from opt_prep.documents.extraction.html import all_text
from opt_prep.documents.extraction.kinds import ExtractionLimits

_FRONT_MATTER = re.compile(r"\A---\r?\n[\w-]+:.*?\n(---|\.\.\.)\r?(\n|\Z)", re.DOTALL)
# Line breaks stay, so that `--lines` can judge them.
_RENDERER = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])


def extract(data: bytes, limits: ExtractionLimits) -> str:
    page = _RENDERER.render(_FRONT_MATTER.sub("", data.decode()))
    return all_text(page.replace("<br />\n", "<br />").encode())
