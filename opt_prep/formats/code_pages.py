"""Which code pages some bytes could be in. The answer is only ever shown to a person, who decides."""

import codecs
import itertools
import re
import unicodedata

# Of equally plausible ones, the earlier comes first.
_CANDIDATES = (
    *("cp1252", "mac_roman", "cp1250", "cp1251", "gbk", "shift_jis", "euc_kr", "big5", "euc_jp", "koi8_r"),
    *("cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "iso8859_2", "cp850", "cp866"),
)
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]")
_USUAL_SIGNS = "‘’“”„«»–—…°£€§·\xa0、。，．：；！？（）「」"
_JUDGED_BYTES, _SHOWN_CHARACTERS, _MOST_SHOWN = 400, 40, 4
_SCRIPTS = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK"}


def likely_encodings(data: bytes) -> list[tuple[str, str]]:
    """The most plausible ones, each with how the text around the first unknown byte reads in it."""
    if not (first := _BEYOND_ASCII.search(data)):
        return []
    window = data[max(first.start() - _SHOWN_CHARACTERS // 2, 0) : first.start() + _JUDGED_BYTES]
    readings: dict[str, str] = {}
    for name in _CANDIDATES:
        try:
            readings.setdefault(codecs.getincrementaldecoder(name)().decode(window), name)
        except UnicodeDecodeError:
            continue
    oddities = {text: _count_oddities(text) for text in readings}
    best = sorted(readings, key=oddities.__getitem__)[:_MOST_SHOWN]
    return [
        (readings[text], text[:_SHOWN_CHARACTERS]) for text in best if oddities[text] <= oddities[best[0]] + 1
    ]


def _count_oddities(text: str) -> float:
    signs = sum(not (each.isascii() or _script(each) or each in _USUAL_SIGNS) for each in text)
    return signs + sum(_oddity(*pair) for pair in itertools.pairwise(text) if not "".join(pair).isascii())


def _oddity(first: str, second: str) -> float:
    """Inside a word, a change of script or a capital is odd, and a second accent somewhat so."""
    scripts = _script(first), _script(second)
    if not all(scripts):
        return 0.0
    two_accents = scripts[0] == "LATIN" and not first.isascii() and not second.isascii()
    return 1.0 if scripts[0] != scripts[1] or second.isupper() else 0.3 * two_accents


def _script(character: str) -> str | None:
    """None for what is no letter of everyday text."""
    script = unicodedata.name(character, "").partition(" ")[0]
    if unicodedata.category(character) not in ("Ll", "Lu", "Lo", "Mn") or script in (
        "HALFWIDTH",
        "COMBINING",
    ):
        return None
    return _SCRIPTS.get(script, script)
