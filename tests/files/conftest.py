from tests.reading import in_scratch_folder, pairs, read, reading, save  # noqa: F401
