-- Run once in template1, so that every database of the embedded cluster inherits it.
-- Statements end with a semicolon and a blank line.

-- pgvector before 0.8.4 can corrupt an HNSW index while vacuuming it, and PostgreSQL offers the
-- switch only per table. Rows are still vacuumed; REINDEX drops their entries from the index.
create function pg_catalog.spare_hnsw_from_vacuum() returns event_trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    indexed regclass;
begin
    for indexed in
        select distinct t.oid
        from pg_index x
        join pg_class i on i.oid = x.indexrelid
        join pg_am a on a.oid = i.relam and a.amname = 'hnsw'
        join pg_class t on t.oid = x.indrelid and t.relkind = 'r' and t.relpersistence <> 't'
        where not coalesce('vacuum_index_cleanup=off' = any (t.reloptions), false)
    loop
        execute format('alter table %s set (vacuum_index_cleanup = off)', indexed);
    end loop;
end $$;

create event trigger spare_hnsw_from_vacuum on ddl_command_end
when tag in ('CREATE INDEX', 'CREATE TABLE', 'ALTER TABLE')
execute function pg_catalog.spare_hnsw_from_vacuum();

-- pg_dump skips an extension's members, so a backup restores anywhere.
alter extension plpgsql add event trigger spare_hnsw_from_vacuum;

create database gateway;
