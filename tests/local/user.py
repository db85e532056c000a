"""A command that prints the addresses of the embedded stack and holds it until stdin closes."""

import json
import sys
from contextlib import ExitStack

import psycopg

from gateway.core.settings import Settings
from gateway.local.stack import embedded_database, embedded_generator

with ExitStack() as stack:
    addresses = {"database": stack.enter_context(embedded_database(Settings()))}
    if "generator" in sys.argv:
        addresses["generator"] = stack.enter_context(embedded_generator(Settings())).url
    with psycopg.connect(addresses["database"], autocommit=True) as connection:
        try:
            print(json.dumps(addresses), flush=True)
            sys.stdin.read()
        except KeyboardInterrupt:
            print(connection.execute("select 'drained', pg_sleep(0.5)").fetchone()[0], flush=True)
