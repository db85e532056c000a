"""The schema and its roles: migrating, admitting a login, and checking both before serving."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from gateway.core.database import Connection, connect_once, one
from gateway.core.errors import SetupError

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).parents[1] / "migrations"
OWNER_SETTING = "GATEWAY_MIGRATION_URL"


def migrate(owner_url: str) -> None:
    """Bring the schema up to date, in one transaction."""
    with connect_once(owner_url, OWNER_SETTING) as connection:
        # Held by this connection, so that commands that start together take turns.
        connection.execute("select pg_advisory_lock(hashtext('hyde-gateway migration'))")
        if _installed_revision(connection) != _latest_revision():
            _upgrade(owner_url)


def migration_sql(since: str | None = None) -> str:
    """The statements that `migrate` would run on a database at revision `since`."""
    from alembic import command

    config = _alembic_config()
    config.output_buffer = output = io.StringIO()
    command.upgrade(config, f"{since}:head" if since else "head", sql=True)
    return output.getvalue()


def run_sql_files(revision: str) -> None:
    """Run a revision's files, in the order of their names. For migrations."""
    from alembic import op

    for path in sorted((MIGRATIONS / "sql" / revision).glob("*.sql")):
        op.execute(path.read_text().replace(":", r"\:"))


def admit_login(owner_url: str, login_url: str, role: Literal["serving", "auditing"]) -> None:
    """Give the user of `login_url` a role, creating it with that URL's password if it is new."""
    login = conninfo_to_dict(login_url)
    with connect_once(owner_url, OWNER_SETTING) as connection:
        if login.get("user") in (None, connection.info.user):
            raise SetupError(f"the {role} URL must name a user other than the schema's owner")
        user, password = str(login["user"]), str(login.get("password", ""))
        names = {
            "user": sql.Identifier(user),
            "role": sql.Identifier(f"{connection.info.dbname}_{role}"),
        }
        if not connection.execute("select from pg_roles where rolname = %s", [user]).rowcount:
            verifier = (
                password
                and connection.pgconn.encrypt_password(
                    password.encode(), user.encode(), b"scram-sha-256"
                ).decode()
            )
            # A request that waits on a locked log should be refused, not left hanging.
            create = (
                "create role {user} login password {password};"
                "alter role {user} set lock_timeout = '5s'"
            )
            connection.execute(sql.SQL(create).format(password=verifier or None, **names))
        connection.execute(sql.SQL("grant {role} to {user}").format(**names))


def check_ready_to_serve(url: str) -> None:
    """Refuse a schema of another release, or a login that could rewrite the log."""
    with connect_once(url, "GATEWAY_DATABASE_URL") as connection:
        installed, needed = _installed_revision(connection), _latest_revision()
        if installed != needed:
            raise SetupError(
                f"the database is at schema revision {installed or 'none'} and this release "
                f"needs {needed}: run `gateway migrate`"
            )
        (too_strong,) = one(
            connection.execute(
                """select pg_has_role(relowner, 'member')
                    or has_table_privilege(oid, 'update, delete, truncate')
                from pg_class where oid = 'entries'::regclass"""
            )
        )
        if too_strong:
            raise SetupError(
                "GATEWAY_DATABASE_URL's user owns the log or may change it. Name a new user "
                f"there, put the owner in {OWNER_SETTING}, and run `gateway migrate`"
            )


def _latest_revision() -> str:
    return max(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def _installed_revision(connection: Connection) -> str | None:
    if one(connection.execute("select to_regclass('alembic_version')")) == (None,):
        return None
    return str(one(connection.execute("select max(version_num) from alembic_version"))[0])


def _alembic_config() -> "Config":
    # Alembic takes half a second to import, and most starts find the schema up to date.
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "gateway:migrations")
    return config


def _upgrade(owner_url: str) -> None:
    import sqlalchemy
    from alembic import command, util

    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(owner_url),
        poolclass=sqlalchemy.NullPool,
    )
    config = _alembic_config()
    try:
        with engine.begin() as config.attributes["connection"]:
            command.upgrade(config, "head")
    except sqlalchemy.exc.DBAPIError as error:
        raise SetupError(f"the migration failed and changed nothing: {error.orig}") from None
    except util.CommandError as error:
        raise SetupError(f"the database belongs to a newer release: {error}") from None
