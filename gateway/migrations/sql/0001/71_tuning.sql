-- Nothing here steers a retrieval, and all of it can be worked out again from the log.

-- Counts of a collection's traffic in the `seconds` from `start` (Unix time), as MessagePack.
create table tallies (
    collection_id int not null,
    seconds int not null,
    start bigint not null,
    counts bytea not null,
    primary key (collection_id, seconds, start)
);

-- One row: the tallies hold the entries before this position.
create table tallied (position bigint not null);
insert into tallied values (0);

-- How far each shadow trial has come. `failures` counts the generator's, in a row.
create table trial_progress (
    trial_id int primary key references trials,
    position bigint not null,
    runs int not null default 0,
    failures int not null default 0
);

-- One row: no gateway starts a shadow run before this time. A lock would hold a connection.
create table shadow_turn (next_at timestamptz not null);
insert into shadow_turn values (now());

call pg_temp.allow('serving', 'insert, update, delete on tallies');
call pg_temp.allow('serving', 'insert, update on trial_progress');
call pg_temp.allow('serving', 'update on tallied, shadow_turn');
