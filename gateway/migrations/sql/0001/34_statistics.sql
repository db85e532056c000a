-- No plan depends on these columns' statistics, which would be slow to gather and would quote them.
alter table documents alter name set statistics 0;
alter table versions alter title set statistics 0, alter source set statistics 0,
    alter metadata set statistics 0, alter digest set statistics 0;
alter table chunks alter section set statistics 0, alter text set statistics 0,
    alter terms set statistics 0;
alter table postings alter records set statistics 0;
alter table vectors alter vector set statistics 0;
alter table sync_links alter folders set statistics 0;

-- Autovacuum comes by once a minute, and until then searches would be planned for empty tables.
-- A table is analysed each time it grows by a quarter, which keeps a load's cost linear.
create function refresh_statistics(embedding int) returns void
language plpgsql security definer set search_path = pg_catalog, public, pg_temp as $$
declare
    grown regclass;
begin
    for grown in
        select oid from pg_class
        where relnamespace = 'public'::regnamespace
            and relname in (
                'documents', 'versions', 'spans', 'chunks', 'postings', 'sync_links',
                format('vectors_%s', embedding)::name
            )
            and pg_relation_size(oid) / current_setting('block_size')::int > relpages * 1.25 + 8
    loop
        execute format('analyze (skip_locked) %s', grown);
    end loop;
end $$;

call pg_temp.allow('serving', 'execute on function refresh_statistics');
