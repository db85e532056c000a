create table collections (
    id int primary key generated always as identity,
    name text not null unique,
    timezone text not null,
    language text not null,
    entry_id uuid not null
);

-- One embedder's view of one collection.
create table embeddings (
    id int primary key generated always as identity,
    collection_id int not null references collections,
    identity jsonb not null,
    entry_id uuid not null
);

-- Chunk ids count up from 1 within a collection, so a revision knows chunks 1 to chunk_count.
create table revisions (
    collection_id int not null references collections,
    revision int not null,
    embedding_id int not null references embeddings,
    chunk_count int not null,
    term_count bigint not null,
    entry_id uuid not null,
    primary key (collection_id, revision)
);
create index on revisions (entry_id);

create table documents (
    id bigint primary key generated always as identity,
    collection_id int not null,
    name text not null,
    -- Keeps a purged name from being guessed from the digest that stays in the log.
    salt uuid not null default gen_random_uuid(),
    entry_id uuid not null,
    unique (collection_id, name)
);
create index on documents (entry_id);

-- A version as it was loaded. A correction is another row with the same effective_from.
create table versions (
    id bigint primary key generated always as identity,
    document_id bigint not null,
    label text not null,
    title text,
    source text,
    metadata jsonb not null,
    effective_from date not null,
    effective_to date,
    digest bytea not null,
    entry_id uuid not null
);
create index on versions (document_id);
create index on versions (entry_id);

-- From revision `began` until revision `ended`, the gateway held that this version is in force
-- from valid_from until valid_to, for these groups (null: for everyone).
create table spans (
    id bigint primary key generated always as identity,
    collection_id int not null,
    document_id bigint not null,
    version_id bigint not null,
    valid_from date not null,
    valid_to date,
    groups text[],
    withdrawn boolean not null,
    began int not null,
    ended int,
    entry_id uuid not null,
    ended_entry_id uuid
);
create index on spans (version_id);
create index on spans (document_id, id);
create index on spans (collection_id);
create index on spans (entry_id);
create index on spans (ended_entry_id) where ended is not null;

create table chunks (
    collection_id int not null,
    id int not null,
    version_id bigint not null,
    page int,
    entry_id uuid not null,
    -- SHA-256 of the searched text, by which an unchanged chunk finds its vector again.
    digest bytea not null,
    section text,
    text text not null,
    -- The BM25 terms in order, so that checks don't depend on a later stemmer.
    terms text not null,
    primary key (collection_id, id)
);
create index on chunks (version_id);
create index on chunks using hash (digest);
create index on chunks (entry_id);

-- Packed (chunk, frequency, length) records of one term, for one block of chunk ids.
create table postings (
    collection_id int not null,
    term text collate "C" not null,
    block int not null,
    records bytea not null,
    primary key (collection_id, term, block)
);
alter table postings alter records set storage external;

create table vectors (
    embedding_id int not null,
    chunk_id int not null,
    version_id bigint not null,
    entry_id uuid not null,
    vector halfvec not null,
    primary key (embedding_id, chunk_id)
) partition by list (embedding_id);
alter table vectors alter vector set storage main;
create index on vectors (version_id);
create index on vectors (entry_id);

create function build_hnsw(embedding int, dimension int, index_name text) returns void
language plpgsql as $$
begin
    execute format(
        'create index %I on vectors_%s
         using hnsw ((vector::halfvec(%s)) halfvec_ip_ops) with (m = 16, ef_construction = 100)',
        index_name, embedding, dimension
    );
end $$;

-- Each embedding has its own partition and index, so that collections can't lower each other's
-- recall. Attaching, unlike creating a partition in place, doesn't block searches.
create function create_vector_index(embedding int, dimension int) returns void
language plpgsql security definer set search_path = pg_catalog, public, pg_temp as $$
begin
    execute format('create table public.vectors_%s (like vectors including storage)', embedding);
    execute format('alter table vectors_%s alter vector set statistics 0', embedding);
    perform build_hnsw(embedding, dimension, format('vectors_%s_hnsw', embedding));
    execute format(
        'alter table vectors attach partition vectors_%1$s for values in (%1$s)', embedding
    );
end $$;

call pg_temp.allow('serving', 'execute on function create_vector_index');
call pg_temp.allow('serving', 'insert on collections, embeddings, revisions, documents, versions');
call pg_temp.allow('serving', 'insert on spans, chunks, postings, vectors');
call pg_temp.allow('serving', 'update (ended, ended_entry_id) on spans');
call pg_temp.allow('serving', 'update (records) on postings');
