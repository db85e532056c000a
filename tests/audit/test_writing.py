"""Entries that share a commit."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from gateway.audit import writing
from gateway.audit.log import GATEWAY
from gateway.core.errors import Unavailable
from tests.support.rollout import wait_until

WRITERS = writing.MAX_BATCH + 5


@pytest.mark.parametrize("broken", [False, True])
def test_each_waiting_writer_learns_the_fate_of_its_own_entry(gateway, broken):
    log = gateway.services.log
    if broken:
        gateway.sql("alter table entries add check (kind <> 'note')")

    def write(number):
        try:
            return log.record(GATEWAY, "note", number).header.encode()
        except Unavailable:
            return None

    with ThreadPoolExecutor(WRITERS) as pool, psycopg.connect(gateway.superuser_url) as blocker:
        blocker.execute("lock payloads")
        first = pool.submit(write, 0)
        wait_until(lambda: gateway.sql("select 1 from pg_locks where not granted"))
        others = [pool.submit(write, number) for number in range(1, WRITERS)]
        wait_until(lambda: len(log._committer._queue) == WRITERS - 1)
    stored = gateway.sql(
        """select header, entries.xmin::text from entries join payloads on entry_id = id
        where kind = 'note'"""
    )
    acknowledged = {run.result() for run in (first, *others)} - {None}
    assert acknowledged == {header for header, _ in stored}
    commits = {transaction for _, transaction in stored}
    assert (len(acknowledged), len(commits)) == ((0, 0) if broken else (WRITERS, 3))
