import pytest

from opt_prep.corpus import store


@pytest.mark.parametrize("room", [0, 300, 10**6])
def test_it_is_a_list_wherever_its_items_lie(room, monkeypatch):
    monkeypatch.setattr(store, "_MEMORY_BYTES", room)
    items, found = ["x" * (number * 37 % 200) for number in range(50)], store.SpilledList()
    for item in items:
        found.append(item)
    assert [found[number] for number in range(len(found))] == items
