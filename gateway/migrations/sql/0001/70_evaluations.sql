-- Evaluations keep their passages and reports only as payloads; this finds them among the traffic.
create index on entries (collection_id, kind, id)
    where kind in ('evaluation.passages', 'evaluation.reported');
