-- At `revision`, this document was as a file with this fingerprint describes it. Folders, files and
-- document names appear as digests. Losing a row costs only reading that file again.
create table sync_links (
    collection_id int not null,
    file uuid not null,
    document uuid not null,
    document_id bigint not null,
    origin uuid not null,
    folders uuid[] not null,
    fingerprint uuid not null,
    -- How many documents the file holds; null if part of it did not load.
    documents int,
    revision int not null,
    primary key (file, collection_id, document)
);
-- None begins with the collection: one that the statistics don't know yet would look selective.
create index on sync_links (origin, collection_id, file, document);
create index on sync_links (document, collection_id);
create index on sync_links (document_id);

call pg_temp.allow('serving', 'insert, update, delete on sync_links');
