"""Which format a file has, by its first bytes and its name."""

import logging
import re

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import INPUT_FORMATS, ReadOptions
from opt_prep.formats.arrow_tables import ARROW_FILE_MAGIC, IpcTable, ParquetTable
from opt_prep.formats.csv_table import CsvTable
from opt_prep.formats.encodings import UTF8, is_utf8
from opt_prep.formats.json_table import JsonTable
from opt_prep.formats.table import HeaderTest, Table
from opt_prep.formats.text_file import TextFile, after_bom, is_blank
from opt_prep.storage import files, locations
from opt_prep.storage.content import FileContent

_log = logging.getLogger(__name__)
_SUFFIXES = {
    **{f".{name}": name for name in INPUT_FORMATS},
    **{".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet", ".feather": "arrow", ".arrows": "arrow"},
    ".xlsm": "xlsx",
}
_MAGIC = {b"PAR1": "parquet", ARROW_FILE_MAGIC: "arrow", b"\xff\xff\xff\xff": "arrow", b"PK\x03\x04": "xlsx"}
_IF_DOCUMENT = ". If it is one document, name it in a table of pairs"
_FOREIGN = {
    b"%PDF-": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file",
    b"{\\rtf": "an RTF file",
}


def format_named_by(location: str) -> str | None:
    return _SUFFIXES.get(locations.suffix_of(location))


def foreign_kind(head: bytes) -> str | None:
    """What a file is that people take for text or a table, but that is neither."""
    return next((kind for magic, kind in _FOREIGN.items() if head.startswith(magic)), None)


def refuse_foreign(label: str, head: bytes) -> None:
    if kind := foreign_kind(head):
        raise InputError(f"{label} is {kind}; save it as one of {', '.join(INPUT_FORMATS)}{_IF_DOCUMENT}")


def open_table(content: FileContent, options: ReadOptions, is_header: HeaderTest) -> Table:
    head = content.probe()
    refuse_foreign(content.label, head)
    by_magic = next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)
    served, charset = files.declared_type(content.location)
    if served == ".html" and head.lstrip().startswith(b"<") and not options.input_format:
        raise InputError(
            f"{content.label} is a web page, such as one for logging in; give the file's own URL"
        )
    name = options.input_format or by_magic or format_named_by(content.location) or _SUFFIXES.get(served)
    if name in _MAGIC.values() and name != by_magic:
        raise InputError(
            f"{content.label} does not begin as {name} files do; check it, or give --input-format"
        )
    if name == "parquet":
        return ParquetTable(content, options)
    if name == "arrow":
        return IpcTable(content, head, options)
    if name == "xlsx":
        from opt_prep.formats.sheet_table import SheetTable

        return SheetTable(content, options, is_header)
    is_plain = head.isascii() or not is_utf8(head, whole=False)
    text = TextFile(content, head, options.encoding or (charset if is_plain else None))
    if options.encoding and text.encoding != UTF8 and not head.isascii() and is_utf8(head, whole=False):
        _log.warning(
            "%s looks like UTF-8, but is read as %s, as --encoding says", content.label, text.encoding
        )
    head = text.head(head)
    if is_blank(head):
        _log.warning("%s is empty", content.label)
    looks_like_json = re.match(rb'\s*(\{\s*"|\[\s*[{\]])', head[after_bom(head) :])
    # An empty file has no records in any format, and JSON asks for no header.
    if name in ("json", "jsonl") or is_blank(head) or (looks_like_json and not options.input_format):
        return JsonTable(text, head, options, is_header, name == "jsonl")
    return CsvTable(text, head, options, is_header, "\t" if name == "tsv" else ",")
