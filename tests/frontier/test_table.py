import random

from webcrawl.frontier import keys
from webcrawl.frontier.store import Store
from webcrawl.frontier.table import Table


def open_table(store, name=b"mine"):
    return Table(store, list[int], keys.CUSTOM, name, limit=8, weigh=None)


def test_it_agrees_with_a_dict_through_commits_crashes_and_moved_shards(tmp_path):
    rng, committed, current = random.Random(5), {}, {}
    table = open_table(store := Store(tmp_path))
    ids = [bytes((shard, n)) for shard in range(3) for n in range(20)]
    for step in range(3000):
        key, chance = rng.choice(ids), rng.random()
        assert table.get(key) == current.get(key)
        if chance < 0.9:
            current[key] = [*current.get(key, ()), step][-3:]
            table.put(key, list(current[key]))
        elif chance < 0.98:
            store.commit()
            committed = dict(current)
            assert len(table.loaded) <= 8
        elif chance < 0.99:
            store.close()
            table, current = open_table(store := Store(tmp_path)), dict(committed)
        else:
            store.erase({key[0]})
            committed, current = (
                {k: v for k, v in values.items() if k[0] != key[0]}
                for values in (committed, current)
            )
    store.close()


def test_two_sections_keep_their_values_apart(tmp_path):
    store = Store(tmp_path)
    open_table(store, b"a").put(b"\1key", [1])
    store.commit()
    assert [open_table(store, name).get(b"\1key") for name in (b"a", b"b")] == [[1], None]
    store.close()
