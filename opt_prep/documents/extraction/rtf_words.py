"""The vocabulary of RTF 1.9.1, as far as it bears on the text that is shown."""

import codecs

# Groups whose text is not shown in the body. Any unknown group that begins with \* is another.
UNSEEN = frozenset(
    "aftncn aftnsep aftnsepc annotation colortbl filetbl footer footerf footerl footerr ftncn ftnsep "
    "ftnsepc header headerf headerl headerr info listoverridetable listtable listtext mmathPict nonesttables "
    "nonshppict objalias objclass objdata objname pict pntext pntxta pntxtb revtbl shprslt sp tc template "
    "txe xe".split()
)
# Groups that begin with \* and hold text that is shown all the same.
SHOWN = frozenset(
    "cs do dptxbxtext fldinst footnote moMath moMathPara nesttableprops shp shpgrp shpinst shppict shptxt "
    "ud".split()
)
CHARACTERS = {
    **dict.fromkeys(("line", "page", "column"), "\n"),
    **dict.fromkeys(("tab", "pmartabql", "pmartabqc", "pmartabqr"), "\t"),
    **dict.fromkeys(("emspace", "enspace", "qmspace"), " "),
    "bullet": "•",
    "emdash": "—",
    "endash": "–",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "zwj": "\u200d",
    "zwnj": "\u200c",
    "~": "\xa0",
    "_": "-",
    # The parts of a formula.
    "mden": "/",
    "msup": "^",
    "msub": "_",
}
# The code pages that a file's first words name.
FILE_CODE_PAGES = {"ansi": 1252, "mac": 10000, "pc": 437, "pca": 850}
# By a font's \fcharset. A font with any other is in the file's code page.
FONT_CODE_PAGES = {
    0: 1252,
    77: 10000,
    78: 932,
    79: 949,
    80: 936,
    81: 950,
    84: 10004,
    85: 10006,
    86: 10081,
    88: 10029,
    89: 10007,
    128: 932,
    129: 949,
    130: 1361,
    134: 936,
    136: 950,
    161: 1253,
    162: 1254,
    163: 1258,
    177: 1255,
    178: 1256,
    186: 1257,
    204: 1251,
    222: 874,
    238: 1250,
    254: 437,
    255: 850,
}
_MAC_CODECS = {
    10000: "mac_roman",
    10001: "cp932",
    10002: "cp950",
    10003: "cp949",
    10004: "mac_arabic",
    10006: "mac_greek",
    10007: "mac_cyrillic",
    10008: "cp936",
    10029: "mac_latin2",
    10079: "mac_iceland",
    10081: "mac_turkish",
}


def codec_of(code_page: int) -> str | None:
    try:
        return codecs.lookup(_MAC_CODECS.get(code_page, f"cp{code_page}")).name
    except LookupError:
        return None
