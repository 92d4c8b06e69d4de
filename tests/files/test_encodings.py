import pytest

from opt_prep.base.errors import UsageError
from opt_prep.files import text_files
from opt_prep.files.text_files import decode_document

WESTERN = [
    "It’s “fine” – or so… £5, 20 °C, 3 m².",
    "Die Straße ist „groß“ und führt über die Brücke.",
    "Il a créé « un café\xa0» où l’œuvre naît à Noël.",
    "¿Dónde está el niño? ¡Aquí!",
    "As informações não são públicas.",
    "Blåbær på øya er søte.",
]
OTHERS = [
    ("Пчёлы танцуют, а приливы следуют за луной.", "cp1251"),
    ("Сова охотится ночью.", "koi8-r"),
    ("Οι μέλισσες χορεύουν.", "cp1253"),
    ("Pszczoły tańczą, a księżyc świeci.", "cp1250"),
    ("Včely tančí a měsíc svítí příliš.", "cp1250"),
    ("Arılar dans eder, ay ışığı parlar.", "cp1254"),
    ("蜜蜂跳舞，潮汐跟随月亮。", "gbk"),
    ("蜜蜂跳舞，潮汐跟隨月亮。", "big5"),
    ("ミツバチは踊ります。", "shift_jis"),
    ("꿀벌은 춤을 춥니다.", "euc-kr"),
    ("It’s a café.", "mac-roman"),
    ("Sowa poluje nocą w lesie, żółć.", "cp1250"),
    ("The owl’s nest isn’t at the café.", "mac-roman"),
]
ASCII_ROWS = "source,target\n" + f"{'word ' * 200},b\n" * 100


@pytest.mark.parametrize("text", WESTERN)
def test_cp1252_is_detected(text, save, read):
    assert decode_document(text.encode("cp1252"), None) == (text.encode(), "cp1252")
    assert read(save("a.csv", f'source,target\n"{text}",b\n'.encode("cp1252"))).column("source") == [text]


@pytest.mark.parametrize(("text", "encoding"), OTHERS)
def test_other_code_pages_are_detected(text, encoding, save, read):
    assert decode_document(text.encode(encoding), None)[0] == text.encode()
    assert read(save("a.csv", f'source,target\n"{text}",b\n'.encode(encoding))).column("source") == [text]


@pytest.mark.parametrize(("text", "encoding"), [("Да", "koi8-r"), ("Die Brücke ist schön.", "cp850")])
def test_a_named_code_page_needs_no_evidence(text, encoding, save, read):
    save("a.csv", f'source,target\n"{text}",b\n'.encode(encoding))
    assert read("a.csv", encoding=encoding).column("source") == [text]


def test_a_document_is_judged_where_its_ascii_ends():
    text = "Owls hunt at night. " * 20_000 + "Il a créé un café où l’œuvre naît à Noël."
    assert decode_document(text.encode("cp1252"), None)[0] == text.encode()


def test_a_stray_byte_does_not_turn_utf8_into_a_code_page():
    with pytest.raises(ValueError, match="not UTF-8"):
        decode_document("Un café, s’il vous plaît.".encode() + b"\xff", None)


@pytest.mark.parametrize("block", [700, 1 << 21])
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("café,b\n".encode("cp1252"), ["café"]),
        ("Сова охотится ночью,b\n".encode("cp1251"), ["Сова охотится ночью"]),
        ("café,b\n".encode() + "naïve,b\n".encode("cp1252"), ["café"]),
        ("it’s naïve,b\n".encode() + b"bad \xff\xfe bytes,b\n", ["it’s naïve"]),
        ("é,b\n".encode() + b"cut caf\xc3,b\n", ["é"]),
    ],
)
def test_bytes_that_stop_being_utf8_late_are_read_right_or_rejected(
    ending, expected, block, save, read, monkeypatch
):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", block)
    found = read(save("a.csv", ASCII_ROWS.encode() + ending))
    assert found.column("source")[100:] == expected
    assert len(found.rejects) == ending.count(b"\n") - len(expected)
    assert all("--encoding" in cause for cause in found.rejects.values())


def test_utf8_rows_late_in_a_cp1252_file_are_not_garbled(save, read):
    head = ASCII_ROWS.replace("word", "café").encode("cp1252")
    assert read(save("a.csv", head + "it’s naïve,b\n".encode())).column("source")[-1] == "it’s naïve"


def test_a_given_encoding_is_not_second_guessed(save, read, caplog):
    assert list(read(save("a.csv", b"source,target\ncaf\xe9,b\n"), encoding="utf8").rejects) == [0]
    assert read(save("b.csv", "source,target\ncafé,b\n"), encoding="latin-1").column("source") == ["cafÃ©"]
    assert "b.csv looks like UTF-8" in caplog.text


def test_a_lone_surrogate_in_utf16_costs_only_its_row(save, read):
    found = read(save("a.csv", "source,target\n\ud83d,b\nc,d\n".encode("utf-16", "surrogatepass")))
    assert (list(found.rejects), found.column("source")) == ([0], ["c"])


@pytest.mark.parametrize("name", ["klingon", "base64", ""])
def test_an_unknown_encoding_is_a_usage_error(name, read):
    with pytest.raises(UsageError, match="--encoding"):
        read("a.csv", encoding=name)
