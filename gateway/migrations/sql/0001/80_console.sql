-- Signed-in browsers. `id` and the key to `sealed` both derive from the cookie and the gateway's
-- hash key, so whoever has only the database can neither read a session nor make one.
create table console_sessions (
    id bytea primary key,
    sealed bytea not null,
    expires timestamptz not null
);

call pg_temp.allow('serving', 'insert, update, delete on console_sessions');
