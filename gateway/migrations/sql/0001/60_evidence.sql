-- Finding entries. Every index here is paid for by each append, so there are few.
create index on entries (kind, collection_id, time);
create index entries_traces on entries (collection_id, key_id, route, time, id)
where kind = 'retrieval';
create index entries_others on entries (time, id) where kind <> 'retrieval';
create index payloads_users on payloads (user_hash, entry_id) where user_hash is not null;
create index payloads_queries on payloads (query_hash, entry_id) where query_hash is not null;
create index on payloads (about) where about is not null;

-- Chunk ids count from 1 in every collection, so the collection is made part of each key.
create function chunk_keys(collection int, chunks int[]) returns bigint[]
language plpgsql immutable strict parallel safe as $$
declare
    keys bigint[] := '{}';
    chunk int;
begin
    foreach chunk in array chunks loop
        keys := keys || (collection::bigint << 32 | chunk);
    end loop;
    return keys;
end $$;
-- The append that fills the pending list also empties it, so a short one keeps that wait short.
create index entries_chunks on entries using gin (chunk_keys(collection_id, chunk_ids))
with (gin_pending_list_limit = 128) where chunk_ids is not null;

-- A hold covers what meets all of its conditions. Its end user is in its own entry's payload, so
-- that nothing here names them once the hold is released and they are erased.
create table holds (
    entry_id uuid primary key,
    trace_id uuid,
    by_user boolean not null,
    collection_id int,
    since timestamptz,
    until timestamptz
);
create table hold_releases (hold_id uuid primary key references holds, entry_id uuid not null);

-- How long payloads written from `since` on are kept; null is for ever.
create table retention_settings (
    id int primary key generated always as identity,
    days int check (days > 0),
    since timestamptz not null,
    entry_id uuid not null
);

-- What derives from a trace is held when the trace is.
create function is_held(payload payloads) returns boolean language sql stable
begin atomic
    select exists (
        select from holds h
        where not exists (select from hold_releases where hold_id = h.entry_id) and (
            h.entry_id = (payload).entry_id or exists (
                select from entries e
                where e.id = coalesce((payload).about, (payload).entry_id)
                    and e.id = coalesce(h.trace_id, e.id)
                    and (h.collection_id is null or e.collection_id = h.collection_id)
                    and e.time >= coalesce(h.since, '-infinity')
                    and e.time < coalesce(h.until, 'infinity')
                    and (not h.by_user or (select user_hash from payloads where entry_id = h.entry_id)
                        in ((payload).user_hash, (select user_hash from payloads where entry_id = e.id)))
            )
        )
    );
end;

-- Payloads that say nothing of a person or a question, such as a key's grant, stay for good.
create function is_erasable(payload payloads) returns boolean language sql immutable
return coalesce((payload).user_hash, (payload).query_hash) is not null
    or (payload).about is not null;

-- The only way for a gateway to delete payloads. `erasure` is the entry that it is about to append.
create function erase_payloads(erasure uuid, ids uuid[]) returns void
language plpgsql security definer set search_path = pg_catalog, public, pg_temp as $$
begin
    if exists (select from entries where id = erasure) then
        raise exception 'an erasure needs an entry of its own'
            using errcode = 'insufficient_privilege';
    end if;
    if exists (
        select from payloads p where entry_id = any(ids) and (is_held(p) or not is_erasable(p))
    ) then
        raise exception 'a payload is held, or not erasable' using errcode = 'insufficient_privilege';
    end if;
    with gone as (delete from payloads where entry_id = any(ids) returning entry_id)
    insert into erased_payloads select entry_id, erasure from gone;
end $$;

create function require_erasure_entry() returns trigger
language plpgsql set search_path = pg_catalog, public, pg_temp as $$
begin
    if (select kind from entries where id = new.entry_id) is distinct from 'erasure' then
        raise exception 'payloads go only with a logged erasure'
            using errcode = 'insufficient_privilege';
    end if;
    return null;
end $$;
create constraint trigger logged after insert on erased_payloads deferrable initially deferred
for each row execute function require_erasure_entry();

call pg_temp.forbid('update or delete or truncate', 'erased_payloads');
call pg_temp.forbid('update or delete or truncate', 'holds');
call pg_temp.forbid('update or delete or truncate', 'hold_releases');
call pg_temp.forbid('update or delete or truncate', 'retention_settings');
call pg_temp.allow('serving', 'execute on function erase_payloads');
call pg_temp.allow('serving', 'insert on holds, hold_releases, retention_settings');
