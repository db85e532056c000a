-- body is canonical JSON with every default filled in; digest is its SHA-256.
create table policies (digest text primary key, body text not null, entry_id uuid not null);

-- A collection's newest row is its active policy.
create table activations (
    id bigint primary key generated always as identity,
    collection_id int not null references collections,
    digest text not null references policies,
    entry_id uuid not null
);
create index on activations (collection_id, id);

call pg_temp.allow('serving', 'insert on policies, activations');
