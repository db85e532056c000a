-- What a purge deleted. A row's digest stands in for it when its own entry is verified.
create table purged_rows (
    fact text not null,
    row_entry_id uuid not null,
    digest bytea not null,
    entry_id uuid not null
);
create index on purged_rows (row_entry_id);
create index on purged_rows (entry_id);

create table purged_chunks (
    collection_id int not null,
    chunk_id int not null,
    entry_id uuid not null,
    primary key (collection_id, chunk_id)
);

create index on purged_chunks (entry_id);

-- The groups of a purged document, under a keyed hash of its name: loading that name again without
-- groups must not open it. The row of the highest revision holds.
create table purged_access (
    collection_id int not null,
    name_hash bytea not null,
    revision int not null,
    groups text[],
    entry_id uuid not null,
    primary key (collection_id, name_hash, revision)
);
create index on purged_access (entry_id);

-- Vector indexes that still hold a copy of a vector that transaction `purge` deleted.
create table stale_indexes (embedding_id int not null, purge xid8 not null);

-- Deletes one document, and only for a purge entry of this transaction that lists its chunks.
create function purge_document(entry uuid, purged bigint) returns void
language plpgsql security definer set search_path = pg_catalog, public, pg_temp as $$
declare
    collection int := (select collection_id from documents where id = purged);
    doomed bigint[] := array(select id from versions where document_id = purged);
begin
    if not exists (
        select from entries where id = entry and kind = 'corpus.purged'
            and collection_id = collection and xmin = pg_current_xact_id()::xid
    ) or exists (
        select from chunks c where version_id = any(doomed) and not exists (
            select from purged_chunks p
            where (p.collection_id, p.chunk_id, p.entry_id) = (collection, c.id, entry)
        )
    ) then
        raise exception 'a purge needs its log entry' using errcode = 'insufficient_privilege';
    end if;
    with deleted as (delete from vectors where version_id = any(doomed) returning embedding_id)
    insert into stale_indexes select distinct embedding_id, pg_current_xact_id() from deleted;
    delete from postings where collection_id = collection and records = '';
    delete from chunks where version_id = any(doomed);
    delete from spans where document_id = purged;
    delete from versions where document_id = purged;
    delete from sync_links where document_id = purged;
    delete from documents where id = purged;
    -- The planner's statistics quote terms, version names and digests.
    analyze postings (term), versions (label), chunks (digest);
end $$;

-- Replaces a stale index, and says whether it did. Unlike REINDEX, building a second index beside
-- the first lets searches go on. The caller holds the collection's lock.
create function rebuild_vector_index(embedding int) returns boolean
language plpgsql security definer set search_path = pg_catalog, public, pg_temp
set lock_timeout = 0 as $$
declare
    -- A transaction yet to come is from a restored dump, whose indexes were built afresh.
    newest xid := (
        select max(purge) from stale_indexes
        where embedding_id = embedding and purge < pg_snapshot_xmax(pg_current_snapshot())
    )::xid;
    index_name text := format('vectors_%s_hnsw', embedding);
begin
    -- While an older snapshot can see the deleted rows, a new index would hold them too.
    if newest is null or exists (
        select from pg_stat_activity where datname = current_database()
            and greatest(age(backend_xmin), age(backend_xid)) >= age(newest)
    ) then
        return newest is null;
    end if;
    perform build_hnsw(
        embedding,
        (select (identity->>'dimension')::int from embeddings where id = embedding),
        index_name || '_new'
    );
    -- Searches queue behind a waiting DROP, so it waits only briefly, and often.
    set local lock_timeout = '100ms';
    for attempt in 1..300 loop
        begin
            execute format('drop index %I', index_name);
            exit;
        exception when lock_not_available then
            if attempt = 300 then raise; end if;
            perform pg_sleep(1);
        end;
    end loop;
    execute format('alter index %I rename to %I', index_name || '_new', index_name);
    delete from stale_indexes where embedding_id = embedding;
    return true;
end $$;

call pg_temp.allow('serving', 'execute on function purge_document, rebuild_vector_index');
call pg_temp.allow('serving', 'insert on purged_rows, purged_chunks, purged_access');
