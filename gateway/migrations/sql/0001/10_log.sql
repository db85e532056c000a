create table entries (
    id uuid primary key,
    header bytea not null,
    signature bytea not null,
    -- Lookup columns: copies of header fields.
    kind text not null,
    time timestamptz not null,
    key_id text not null,
    collection_id int,
    route text,
    chunk_ids int[]
);

create table payloads (
    entry_id uuid primary key,
    body bytea not null,
    -- Lookup columns: copies of payload fields, erased with it.
    user_hash bytea,
    query_hash bytea,
    about uuid
);
-- Compressing a payload costs more time than its space is worth.
alter table payloads alter body set storage external;

-- Payloads that a logged erasure removed.
create table erased_payloads (payload_id uuid primary key, entry_id uuid not null);
create index on erased_payloads (entry_id);

-- Entries that have no position in the tree yet.
create table unsequenced (entry_id uuid primary key)
-- Truncating its empty pages would take a lock that stalls appends.
with (vacuum_truncate = false);

create function require_durable_commit() returns void language plpgsql as $$
begin
    if current_setting('synchronous_commit') = 'off' then
        set local synchronous_commit = on;
    end if;
end $$;

create function queue_entry() returns trigger
language plpgsql security definer set search_path = pg_catalog, public, pg_temp as $$
begin
    perform require_durable_commit();
    insert into unsequenced values (new.id);
    return null;
end $$;
create trigger queue after insert on entries for each row execute function queue_entry();
alter table entries enable always trigger queue;

call pg_temp.forbid('update or delete or truncate', 'entries');
call pg_temp.forbid('update or truncate', 'payloads');
call pg_temp.allow('serving', 'insert on entries, payloads');
