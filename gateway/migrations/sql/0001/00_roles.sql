create extension if not exists vector;

-- Roles are shared by a whole cluster, so each database names its own: DATABASE_serving for
-- gateways and DATABASE_auditing, read-only, for verifiers. Logins are made members of them.
do $$
declare
    role_name text;
begin
    foreach role_name in array array[
        current_database() || '_serving', current_database() || '_auditing'
    ] loop
        if to_regrole(quote_ident(role_name)) is null then
            execute format('create role %I nologin', role_name);
        end if;
    end loop;
end $$;

create procedure pg_temp.allow(role_suffix text, privileges text) language plpgsql as $$
begin
    execute format('grant %s to %I', privileges, current_database() || '_' || role_suffix);
end $$;

create function refuse_change() returns trigger language plpgsql as $$
begin
    raise exception '% on % is not allowed: the table is append-only', tg_op, tg_table_name
        using errcode = 'insufficient_privilege';
end $$;

-- ENABLE ALWAYS keeps the trigger firing under session_replication_role = replica.
create procedure pg_temp.forbid(events text, target regclass) language plpgsql as $$
begin
    execute format(
        'create trigger append_only before %s on %s execute function refuse_change()',
        events, target
    );
    execute format('alter table %s enable always trigger append_only', target);
end $$;
