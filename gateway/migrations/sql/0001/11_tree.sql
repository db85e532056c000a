-- The Merkle tree. `hashes` holds the leaf's hash, then that of each subtree which ends at it.
create table leaves (
    position bigint primary key,
    entry_id uuid not null unique,
    hashes bytea not null
);

-- Positions whose entries a restore lost, as a logged recovery stated. Their leaves remain.
create table losses (
    first_position bigint primary key,
    last_position bigint not null,
    entry_id uuid not null
);

-- The only way for a gateway to add leaves or to shorten the queue.
create function append_leaves(start bigint, ids uuid[], hashes bytea[]) returns void
language plpgsql security definer set search_path = pg_catalog, public, pg_temp as $$
begin
    if start is distinct from (select coalesce(max(position) + 1, 0) from leaves) then
        raise exception 'leaves are added only at the end' using errcode = 'check_violation';
    end if;
    perform require_durable_commit();
    insert into leaves
    select start + number - 1, id, hash
    from unnest(ids, hashes) with ordinality as new (id, hash, number);
    delete from unsequenced where entry_id = any(ids);
end $$;

create index on entries (time) where kind = 'log.verified';

call pg_temp.forbid('update or delete or truncate', 'leaves');
call pg_temp.forbid('update or delete or truncate', 'losses');
call pg_temp.allow('serving', 'execute on function append_leaves');
call pg_temp.allow('serving', 'insert on losses');
