-- FuseOne's database and its two roles. Run it with psql 15 or later, as a superuser or, on managed
-- Postgres, as a user with CREATEROLE and CREATEDB:
--
--   FUSEONE_OWNER_PASSWORD=... FUSEONE_SERVICE_PASSWORD=... psql -f deploy/roles.sql
--
-- Running it again sets the two passwords and changes nothing else.
--
-- fuseone_owner owns the tables and runs `fuseone migrate --grant fuseone_service`.
-- fuseone_service runs everything else, and can do only what that command grants it.

\set ON_ERROR_STOP on
\getenv owner_password FUSEONE_OWNER_PASSWORD
\getenv service_password FUSEONE_SERVICE_PASSWORD

BEGIN;
SET LOCAL client_min_messages = warning;
SELECT format('CREATE ROLE %I', name) FROM unnest(ARRAY['fuseone_owner', 'fuseone_service']) AS name
WHERE to_regrole(name) IS NULL \gexec
ALTER ROLE fuseone_owner LOGIN PASSWORD :'owner_password';
ALTER ROLE fuseone_service LOGIN PASSWORD :'service_password';
-- The service sets these on its own connections, but cannot through a pooler.
ALTER ROLE fuseone_service SET jit = off;
ALTER ROLE fuseone_service SET max_parallel_workers_per_gather = 0;
-- Anyone but a superuser must be a member of a role in order to give it a database.
SELECT 'GRANT fuseone_owner TO CURRENT_USER' WHERE current_setting('is_superuser') = 'off' \gexec
COMMIT;

SELECT $$CREATE DATABASE fuseone OWNER fuseone_owner TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'$$
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'fuseone') \gexec

SET ROLE fuseone_owner;
REVOKE ALL ON DATABASE fuseone FROM PUBLIC;
GRANT CONNECT ON DATABASE fuseone TO fuseone_service;
