"""The form that Blackboard puts beside each student's files. Only what the student typed into it is text.

In any language, the form has a few lines of `Label: value`, and then three sections under a `Label:` each:
the answer, the comments and the files.
"""

import html
import re

EMPTY_RECEIPT = "is a course site's receipt, with no answer typed into it"
_STAMPED_NAME = re.compile(r"_\d{4}(?:-\d\d){5}\.txt$")
_ENGLISH_FORM = re.compile(rb"(?s)Name: .{0,500}\nDate Submitted: .{0,500}\nSubmission Field:")
_HEAD = re.compile(r"(?:[^\n:：]{1,40}[:：].*\n){3,12}+\s*")
_SECTION = re.compile(r"(?m)^\w[^\n:：<.]{0,40}[:：][^\S\n]*$")
# In an empty section stands one short sentence that says so.
_STOCK_SENTENCE = re.compile(r"[^\n.!?。]{0,120}[.。]?")
_BLOCK_TAG = re.compile(r"(?i)</?(?:p|div|li|h\d|tr|br)\b[^<>]*>")
_TAG = re.compile(r"(?i)</?(?!blockquote)[a-z][^<>]*>")


def typed_into_receipt(location: str, data: bytes) -> bytes | None:
    """None for any other text. Both are in UTF-8."""
    if not (_STAMPED_NAME.search(location) or _ENGLISH_FORM.match(data)):
        return None
    text = data.decode().replace("\r\n", "\n")
    head = _HEAD.match(text)
    labels = list(_SECTION.finditer(text, head.end())) if head else []
    if not head or len(labels) < 3 or labels[0].start() != head.end():
        return None
    # The answer may have lines that look like labels.
    answer = text[labels[0].end() : labels[-2].start()]
    comments = text[labels[-2].end() : labels[-1].start()]
    typed = [_without_tags(section) for section in (answer, comments)]
    return "\n\n".join(section for section in typed if not _STOCK_SENTENCE.fullmatch(section)).encode()


def _without_tags(section: str) -> str:
    """The site's editor writes HTML."""
    paragraphs = (html.unescape(_TAG.sub("", part)).strip() for part in _BLOCK_TAG.split(section))
    return "\n\n".join(filter(None, paragraphs))
