"""Markdown as it reads when it is rendered."""

import re

from markdown_it import MarkdownIt

from opt_prep.documents.extraction.html import all_text
from opt_prep.documents.extraction.kinds import DocumentText, ExtractionLimits

_FRONT_MATTER = re.compile(r"\A---\r?\n[\w-]+:.*?\n(---|\.\.\.)\r?(\n|\Z)", re.DOTALL)
# Line breaks stay, so that `--lines` can judge them.
_RENDERER = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    page = _RENDERER.render(_FRONT_MATTER.sub("", data.decode()))
    return DocumentText(all_text(page.replace("<br />\n", "<br />").encode()).encode(errors="ignore"))
