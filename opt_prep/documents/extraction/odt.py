"""The text of an OpenDocument file, with tracked changes accepted and its notes last."""

import io
import zipfile

from opt_prep.documents.extraction.kinds import QUOTE_INDENT, DocumentText, ExtractionError, ExtractionLimits

_UNSEEN = (
    "//text:tracked-changes | //office:annotation | //text:note-citation | //text:ruby-text"
    " | //svg:desc | //svg:title"
)


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    import odfdo

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > limits.unpacked_mb << 20:
            raise limits.too_large()
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise ExtractionError("is encrypted; save a copy without a password")
    body = odfdo.Document(io.BytesIO(data)).body
    for element in body.get_elements(_UNSEEN):
        element.delete()
    paragraphs = body.get_elements("(//text:p | //text:h)[not(ancestor::text:note)]")
    paragraphs += body.get_elements("//text:note//text:p")
    # A note or a frame lies inside a paragraph, and must not break into its sentence.
    for element in body.get_elements("//text:p//text:p | //text:p//text:h | //text:h//text:p"):
        element.delete()
    for link in body.get_elements("//text:a"):
        link.tag = "text:span"
    texts = (
        (each.inner_text.strip(), "Quotations" in str(each.get_attribute("text:style-name")))
        for each in paragraphs
    )
    if not (text := "\n\n".join(QUOTE_INDENT + own if is_quote else own for own, is_quote in texts if own)):
        raise ExtractionError("has no text")
    return DocumentText(text.encode())
