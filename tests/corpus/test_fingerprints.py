from opt_prep.base import arrays
from opt_prep.corpus.fingerprints import fingerprints, hex_digits


def digests(texts):
    packed = arrays.strings(texts)
    return hex_digits(fingerprints(arrays.bytes_in(packed), arrays.offsets_in(packed))).to_pylist()


def plain_digest(text):
    def product(left, right):
        return (left * right ^ left * right >> 64) % 2**64

    data = text.encode()
    high, low = 0xC0AC29B7C97C50DD ^ len(data), 0x3F84D5B5B5470917
    for start in range(0, len(data), 16):
        first, second = (int.from_bytes(data[at : at + 8], "little") for at in (start, start + 8))
        high = product(first ^ 0x9216D5D98979FB1B, second ^ high)
        low = product(second ^ 0xD1310BA698DFB5AC, first ^ low)
    return "".join(f"{product(half, 0x9E3779B97F4A7C15):016x}" for half in (high, low))


def test_every_change_gives_another_hash_and_each_equals_a_plain_twin():
    texts = ["a" * i + tail + "a" * j for i in range(20) for j in range(20) for tail in ("é", "\0")]
    assert digests(texts) == list(map(plain_digest, texts))
    assert len(set(digests(texts))) == len(texts)
