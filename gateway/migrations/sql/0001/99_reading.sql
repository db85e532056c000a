call pg_temp.allow('serving', 'usage on schema public');
call pg_temp.allow('auditing', 'usage on schema public');
call pg_temp.allow('serving', 'select on all tables in schema public');
call pg_temp.allow('auditing', 'select on all tables in schema public');

-- PostgreSQL lets everyone call a new function; one that runs as the owner needs its own grant.
do $$
declare
    routine regprocedure;
begin
    for routine in
        select oid from pg_proc
        where prosecdef and pronamespace = 'public'::regnamespace
            and proowner = (select oid from pg_roles where rolname = current_user)
    loop
        execute format('revoke execute on function %s from public', routine);
    end loop;
end $$;
