import json

from click.testing import CliRunner

from gateway.cli import main
from tests.support.sample import DOCUMENTS, STAFF


class Desk:
    """An auditor's and an admin's calls on a gateway that holds the sample corpus."""

    def __init__(self, gateway):
        self.gateway, self.http, self.sql = gateway, gateway.http, gateway.sql
        gateway.load(DOCUMENTS)

    def ask(self, query="deadline for expense claims", reader=STAFF, expand="never", **options):
        reply = self.gateway.retrieve(query, on_behalf_of=reader, expand=expand, **options)
        self.reply = reply
        return reply["trace_id"]

    def post(self, path, client=None, **body):
        reply = (client or self.http).post(f"/v1/{path}", json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def auditor(self, **grant):
        return self.gateway.client(self.gateway.new_key("auditor", **grant))

    def read(self, trace_id, client=None):
        return (client or self.http).get(f"/v1/traces/{trace_id}").raise_for_status().json()

    def replay(self, trace_id, client=None):
        return self.post(f"traces/{trace_id}/replay", client)

    def verdicts(self, *trace_ids):
        return [self.replay(trace_id)["verdict"] for trace_id in trace_ids]

    def find(self, client=None, **criteria):
        page = self.post("traces/search", client, **criteria)
        return [trace["trace_id"] for trace in page["traces"]]

    def findings(self):
        return self.post("log/verifications")["findings"]

    def tamper(self, statement, parameters=None):
        """Run a statement as the superuser, with the append-only triggers out of the way."""
        tables = self.sql("select tgrelid::regclass from pg_trigger where tgname = 'append_only'")
        self.sql(";".join(f"alter table {t} disable trigger append_only" for (t,) in tables))
        self.sql(statement, parameters)
        self.sql(";".join(f"alter table {t} enable always trigger append_only" for (t,) in tables))

    def run(self, *arguments, status=0, env=None, **options):
        done = CliRunner().invoke(
            main,
            ["audit", *map(str, arguments)],
            env=env or self.gateway.environment(),
            catch_exceptions=False,
            **options,
        )
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.output
