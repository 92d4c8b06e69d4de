"""A Word file: its parts, found by their relationships, and the documents that it imports."""

import email
import email.policy
import io
import posixpath
import zipfile
from typing import Any
from urllib.parse import unquote

from opt_prep.documents.extraction import html, odt, rtf
from opt_prep.documents.extraction.docx_body import BodyReader, Styles
from opt_prep.documents.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits
from opt_prep.documents.extraction.labels import declared_encoding
from opt_prep.documents.extraction.office import office_text, parse_xml
from opt_prep.documents.extraction.paragraphs import ShownParagraph
from opt_prep.formats.encodings import decode_document

_NOTES = ("footnotes", "endnotes")


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(entry.flag_bits & 1 for entry in archive.infolist()):
            raise ExtractionError("is encrypted; save a copy without a password")
        if "content.xml" in archive.namelist():
            return odt.extract(data, limits)
        package = _Package(archive, limits)
        has_pictures = any("/media/" in name for name in archive.namelist())
        return office_text(package.paragraphs(), has_pictures, package.notes)


class _Package:
    def __init__(self, archive: zipfile.ZipFile, limits: ExtractionLimits) -> None:
        self._archive, self._limits, self._room = archive, limits, limits.unpacked_mb << 20
        self._members = {entry.filename.replace("\\", "/").lower(): entry for entry in archive.infolist()}
        self._styles = Styles()
        self.notes: list[str] = []

    def paragraphs(self) -> list[ShownParagraph]:
        body = dict(self._relations("").values()).get("officeDocument", "word/document.xml")
        if body not in self._members or body.startswith(("ppt/", "xl/")):
            raise ExtractionError(
                "is a zip archive or an Office file, but no Word document; save its text as .docx or .txt"
            )
        usual = {kind: f"word/{kind}.xml" for kind in ("styles", *_NOTES)}
        parts = {
            kind: name
            for kind, name in (usual | dict(self._relations(body).values())).items()
            if name in self._members
        }
        if "styles" in parts:
            self._parse(parts["styles"], self._styles)
        return [
            each for name in (body, *filter(None, map(parts.get, _NOTES))) for each in self._text_of(name)
        ]

    def _text_of(self, name: str) -> list[ShownParagraph]:
        relations = self._relations(name)
        reader = BodyReader(
            self._styles, lambda key: self._imported(*relations.get(key, ("", ""))), self.notes
        )
        return self._parse(name, reader)

    def _imported(self, kind: str, name: str) -> list[ShownParagraph]:
        """A diagram, or a whole document in any of the formats that Word shows in place."""
        try:
            if kind == "diagramData":
                return self._text_of(name)
            with self._open(name) as member:
                data = member.read()
            if data.startswith((b"PK", b"{\\rtf")):
                limits = self._limits._replace(unpacked_mb=self._room >> 20)
                found = (extract if data.startswith(b"PK") else rtf.extract)(data, limits)
                self._room -= len(found.text)
                self.notes += found.notes
                return [ShownParagraph(found.text.decode())]
            return [ShownParagraph(_imported_text(name, data))]
        except (KeyError, ValueError, ExtractionError, zipfile.BadZipFile):
            self.notes.append("imports a part that cannot be read; open it in Word and save it again")
            return []

    def _relations(self, name: str) -> dict[str, tuple[str, str]]:
        """By id: the kind of each part that this one refers to, and its name."""
        folder, base = posixpath.split(name)
        if (listing := posixpath.join(folder, "_rels", f"{base}.rels")) not in self._members:
            return {}
        return {
            each.get("Id"): (
                each.get("Type", "").rpartition("/")[2],
                posixpath.normpath(posixpath.join("/", folder, unquote(each.get("Target", ""))))
                .lstrip("/")
                .lower(),
            )
            for each in self._parse(listing, _Elements())
        }

    def _open(self, name: str) -> Any:
        # zipfile never gives more than a member declares.
        self._room -= self._members[name].file_size
        if self._room < 0:
            raise self._limits.too_large()
        return self._archive.open(self._members[name])

    def _parse(self, name: str, target: Any) -> Any:
        with self._open(name) as member:
            return parse_xml(member, target)


class _Elements(list[dict[str, str]]):
    """Gathers the attributes of a part's elements."""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.append(dict(attributes))

    def close(self) -> "_Elements":
        return self


def _imported_text(name: str, data: bytes) -> str:
    if name.endswith((".mht", ".mhtml")) or data.lstrip().lower().startswith(b"mime-version"):
        message = email.message_from_bytes(data.lstrip(), policy=email.policy.default)
        if (part := message.get_body(("html", "plain"))) is None:
            raise ValueError(name)
        data, given = part.get_payload(decode=True), part.get_content_charset()  # type: ignore[assignment]
        name = ".txt" if part.get_content_subtype() == "plain" else ".html"
    else:
        given = None
    text = decode_document(data, given or declared_encoding(data))[0].decode()
    return text.strip() if name.endswith(".txt") else html.text_of_page(text)
