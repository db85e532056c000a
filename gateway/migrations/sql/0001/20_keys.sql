-- In every table that steers behaviour, entry_id is the log entry that wrote the row.
create table keys (
    id text primary key,
    name text not null,
    secret_hash bytea not null,
    roles text[] not null,
    collections text[],
    groups text[] not null,
    assert_users boolean not null,
    all_documents boolean not null,
    rate_limit int,
    expires timestamptz,
    entry_id uuid not null
);

create table key_revocations (key_id text primary key references keys, entry_id uuid not null);

call pg_temp.allow('serving', 'insert on keys, key_revocations');
