"""The checked load, which other tests trust, notices what it is there to notice."""

import pytest

from support.checked_load import IDLE, READ, TABLE, CheckedLoad


def test_a_table_that_differs_from_the_acknowledged_commits_is_noticed(pooler, direct):
    with CheckedLoad(pooler.app(), clients=10, silent=2, prepared=True, sets=True) as load:
        load.wait_for_progress(10)
    load.report.check(direct)
    assert not load.report.failures
    token = min(load.report.committed)
    with direct.connect() as client:
        for change, fault in [
            (f"INSERT INTO {TABLE} VALUES ('stray')", "never committed"),
            (f"INSERT INTO {TABLE} VALUES ('{token}')", "done twice"),
            (f"DELETE FROM {TABLE} WHERE token = '{token}'", "lost"),
        ]:
            client.query(change)
            with pytest.raises(AssertionError, match=fault):
                load.report.check(direct)


def test_a_wrong_reply_is_noticed(start_relayed):
    pooler, _ = start_relayed(lambda data: [data.replace(b"\0\0\0\x030.2", b"\0\0\0\x031.2")])
    with CheckedLoad(pooler.app(), clients=2, mix=[READ]) as load:
        load.wait_for_progress()
    with pytest.raises(AssertionError, match="1 wrong replies"):
        load.report.check(None)


def test_an_idle_client_that_is_cut_off_is_noticed(direct, backends):
    with CheckedLoad(direct, clients=1, silent=1, mix=[READ]) as load:
        backends.wait_for(1, "query LIKE '%''1.1''%' AND state = 'idle'")
        load.wait_for_progress()
        backends.terminate()
        load.wait_for_progress()
    assert (1, "57P01") in [(each.client, each.sqlstate) for each in load.report.failed(IDLE)]
