"""The text of an RTF file."""

import re

from opt_prep.documents.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits

# striprtf leaves out footnotes and text boxes unless they are plain groups, and shows the addresses of links.
_ASIDES = re.compile(r"\{(\\\*)?\\(footnote|shptxt)\b")
_WRAPPERS = re.compile(r"\{(\\\*)?\\(shpinst|shp)\b|(?<=\\fldinst)(\s*\{[^{}]*?)HYPERLINK")


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    from striprtf.striprtf import rtf_to_text

    # A byte beyond ASCII is in the file's code page, as an escaped one is.
    source = re.sub(rb"[\x80-\xff]", lambda byte: b"\\'%x" % byte[0][0], data).decode()
    source = _WRAPPERS.sub(lambda found: found[3] or "{", _ASIDES.sub(r"{\\~", source))
    lines = rtf_to_text(re.sub(r"\\line\b ?", r"\\u8232?", source), errors="replace").split("\n")
    text = "\n\n".join(filter(None, (line.replace("|", "\t").strip() for line in lines))).replace(
        "\u2028", "\n"
    )
    if not text:
        raise ExtractionError("has no text")
    return DocumentText(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode())
