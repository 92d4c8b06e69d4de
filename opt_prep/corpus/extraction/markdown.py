"""Markdown as it reads when it is rendered."""

import re
import sys
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from opt_prep.corpus.extraction.html import UNSEEN, text_of_page
from opt_prep.corpus.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits

_FRONT_MATTER = re.compile(r"\A---\r?\n[\w-]+:.*\n((?:[\w -]+:.*|[ \t#-].*|\r?)\n)*?(---|\.\.\.)\r?(\n|\Z)")
_FORMATTING = re.compile(
    r"(?i)<!--|</?(a|abbr|b|big|br|cite|code|del|em|font|i|img|ins|kbd|mark|q|s|small|span|strong|sub|sup|tt|u)\b"
)
# Tags that hide all that follows them until they are closed.
_SWALLOWING = re.compile(rf"(?i)<({'|'.join(UNSEEN)}|template|textarea|plaintext|!--)(?![\w-])")


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    # Line breaks stay, so that `--lines` can judge them. Beyond its limit on nesting, it drops the text.
    renderer = MarkdownIt("commonmark", {"breaks": True, "maxNesting": sys.maxsize})
    renderer.enable(["table", "strikethrough"])
    renderer.add_render_rule("html_inline", _inline_tag)
    renderer.add_render_rule("html_block", _block_of_html)
    try:
        page = renderer.render(_FRONT_MATTER.sub("", data.decode()))
    except RecursionError:
        raise ExtractionError(
            "is nested hundreds of levels deep; rename it to .txt to read it as it is"
        ) from None
    return DocumentText(text_of_page(page.replace("<br />\n", "<br />")).encode())


def _inline_tag(renderer: Any, tokens: Sequence[Token], place: int, *_: Any) -> str:
    """In a sentence, any other tag than one for formatting is being talked about."""
    tag = tokens[place].content
    return tag if _FORMATTING.match(tag) else escape(tag)


def _block_of_html(renderer: Any, tokens: Sequence[Token], place: int, *_: Any) -> str:
    """A tag that would hide all after it, since it is never closed, is text."""
    block = tokens[place].content
    for name in set(_SWALLOWING.findall(block.lower())):
        closing = "-->" if name == "!--" else f"</{name}"
        if closing not in block.lower():
            return f"<pre>{escape(block)}</pre>"
    return block
