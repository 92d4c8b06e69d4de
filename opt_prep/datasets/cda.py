"""The files of the CDA benchmark (Zhou et al. 2020)."""

_CDA_PATTERNS = {
    "aan": "AAN/{}_cite.csv",
    "oc": "OC/{}_ai2_ab.csv",
    "s2orc": "S2ORC/{}_ai2_gorc.csv",
    "pan": "PAN/pla_{}.csv",
}
# Each dataset's files, in the order of the splits.
CDA_FILES = {
    name: [form.format(split) for split in ("train", "dev", "test")] for name, form in _CDA_PATTERNS.items()
}
# Where a download goes, within the data folder.
CDA_FOLDER = "cda"
