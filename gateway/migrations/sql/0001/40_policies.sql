-- body is canonical JSON with every default filled in; digest is its SHA-256.
create table policies (digest text primary key, body text not null, entry_id uuid not null);

-- id counts up from 1 within a collection, and the newest row is its active policy.
create table activations (
    collection_id int not null references collections,
    id int not null,
    digest text not null references policies,
    -- Where a roll back goes, so that a second one goes further back instead of undoing the first.
    previous int,
    entry_id uuid not null,
    primary key (collection_id, id)
);

-- A collection's newest row is its shadow trial; a row with no digest ends the one before it.
create table trials (
    id int primary key generated always as identity,
    collection_id int not null references collections,
    digest text references policies,
    sample double precision,
    entry_id uuid not null
);
create index on trials (collection_id, id);

call pg_temp.allow('serving', 'insert on policies, activations, trials');
