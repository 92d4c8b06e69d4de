"""The names of a zip's members, and what course sites put among them."""

import multiprocessing
import os
import random
import struct
import zipfile
import zlib

import pytest

import opt_prep
from opt_prep.corpus.reading import members, read_document
from tests.corpus.samples import zipped
from tests.prose import Writer


def with_stored_name(name, extra=b""):
    """An archive that does not say how its one name is encoded."""
    member = zipfile.ZipInfo("Q" * len(name))
    member.extra = extra
    return zipped({member: "Owls hunt."}).replace(b"Q" * len(name), name)


def unicode_path(stored, name):
    content = struct.pack("<BL", 1, zlib.crc32(stored)) + name.encode()
    return struct.pack("<HH", 0x7075, len(content)) + content


def texts_in(archive):
    return {name.removeprefix(f"{archive}/"): read_document(name) for name, _ in members(archive, 10)}


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("山田の予定表.txt", "cp932"),
        ("期末報告成功.txt", "big5"),
        ("张三的作业.txt", "gbk"),
        ("김철수 과제.txt", "cp949"),
        ("Иванов эссе.txt", "cp866"),
        ("Müller.txt", "cp437"),
        ("João redação.txt", "cp850"),
        ("Müller/発表.txt", "utf-8"),
    ],
)
def test_a_name_in_the_code_page_of_its_country(name, codec, save):
    assert texts_in(save("a.zip", with_stored_name(name.encode(codec)))) == {name: "Owls hunt."}


def test_a_name_too_short_to_tell_is_not_lost(save):
    assert list(texts_in(save("a.zip", with_stored_name("ソ.txt".encode("cp932")))).values()) == [
        "Owls hunt."
    ]


def test_a_backslash_parts_folders(save):
    assert list(texts_in(save("a.zip", with_stored_name(b"ann\\essay.txt")))) == ["ann/essay.txt"]


@pytest.mark.parametrize(("described", "name"), [(b"____.txt", "Сова.txt"), (b"renamed.txt", "____.txt")])
def test_the_field_with_a_name_in_unicode(described, name, save):
    extra = struct.pack("<HH", 0xCAFE, 0) + unicode_path(described, "Сова.txt")
    assert texts_in(save("a.zip", with_stored_name(b"____.txt", extra))) == {name: "Owls hunt."}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only a fork shares open files")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_read_one_archive_at_once(save):
    texts = {f"{number}.txt": random.Random(number).randbytes(20_000).hex() for number in range(20)}
    archive = save("a.zip", zipped(texts))
    assert texts_in(archive) == texts
    with multiprocessing.get_context("fork").Pool(4) as pool:
        assert pool.map(texts_in, [archive] * 24) == [texts] * 24


ENGLISH = """Name: Student {number} (s{number})
Assignment: Owls
Date Submitted: Friday, 2 May 2025 09:1{number}:00 BST
Current Mark: Needs Marking

Submission Field:
{answer}

Comments:
No comment was left with this work.

Files:
\tOriginal filename: owls.txt
\tFilename: Owls_s{number}_owls.txt
"""
SPANISH = """Nombre: Alumno {number} (s{number})
Actividad: Búhos
Fecha de envío: viernes 2 de mayo de 2025

Campo de envío:
{answer}

Comentarios:
No hay comentarios del alumno para esta actividad.

Archivos:
No se adjuntó ningún archivo a este envío.
""".replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("form", "name"), [(ENGLISH, "receipt.txt"), (SPANISH, "Búhos_s1_intento_2025-05-02-09-11-00.txt")]
)
def test_a_receipt_gives_only_what_was_typed_into_it(form, name, save):
    answer = "<p>Part one:</p><p>Owls hunt at night &amp; at dawn. Mice hide.</p>\nNote:\nSo do voles."
    typed = "Part one:\n\nOwls hunt at night & at dawn. Mice hide.\n\nNote:\nSo do voles."
    assert read_document(save(name, form.format(number=1, answer=answer))) == typed
    assert read_document(save(name, form.format(number=1, answer="Nothing was typed in."))) == ""


def test_an_essay_with_a_head_like_a_receipt_is_whole(save):
    essay = "Name: Ann\nCourse: Birds\nDate: 2 May\n\nAim:\nTo count.\n\nMethod:\nBy ear.\n\nResult:\nNine.\n"
    assert read_document(save("essay.txt", essay)) == essay


def test_only_the_copiers_match_in_the_zip_of_a_course_site(save):
    writer = Writer()
    copied = writer.text(6)
    link = (
        '<meta http-equiv="Refresh" content="0; url=https://example.org/{}"><p>This work was handed in as a '
        "link, and your browser is being sent there now. If nothing happens, click here to go to the work."
    )
    files = {"ann.txt": copied, "bo_1_link.html": link.format(1), "cy_2_link.html": link.format(2)}
    for number in range(5):
        answer = "Nothing was typed into the box for this work." if number else copied
        files[f"Owls_s{number}_attempt_2025-05-02-09-10-00.txt"] = ENGLISH.format(
            number=number, answer=answer
        )
    opt_prep.mine(save("course.zip", zipped(files)), out="found")
    rows = opt_prep.open_results("found").documents().to_pylist()
    assert sorted(row["id"][11:18] for row in rows if row["matched"]) == ["Owls_s0", "ann.txt"]
    assert all(row["notes"] for row in rows if not row["matched"])
