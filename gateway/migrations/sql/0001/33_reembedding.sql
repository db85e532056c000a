-- Every chunk up to id `reached` that a search can still find has a vector in this embedding.
-- `split` of them were too long for its window, and were embedded in pieces.
create table reembedding_steps (
    embedding_id int not null references embeddings,
    reached int not null,
    split int not null,
    entry_id uuid not null,
    primary key (embedding_id, reached)
);
create index on reembedding_steps (entry_id);

create table cancelled_embeddings (
    embedding_id int primary key references embeddings,
    entry_id uuid not null
);

call pg_temp.allow('serving', 'insert on reembedding_steps, cancelled_embeddings');
