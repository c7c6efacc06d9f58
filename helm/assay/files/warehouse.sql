-- The warehouse's schemas, and who may use them. Run it with psql, in the warehouse, once the logins exist:
--   --set rights='{"LOGIN": {"reads": ["SCHEMA"], "writes": ["SCHEMA"]}}'
-- Each schema has two group roles, read_<schema> and write_<schema>. Tables are granted only to those, so changing
-- a login's rights touches no table, and cannot collide with a load.

CREATE TEMPORARY TABLE wanted AS
SELECT login.key AS login, schema, access, access || '_' || schema AS membership
FROM jsonb_each(:'rights') AS login,
     unnest(ARRAY['read', 'write']) AS access,
     jsonb_array_elements_text(login.value -> (access || 's')) AS schema;

SELECT DISTINCT format('CREATE ROLE %I', prefix || schema)
FROM wanted, unnest(ARRAY['read_', 'write_']) AS prefix
WHERE to_regrole(prefix || schema) IS NULL \gexec

SELECT DISTINCT
    format('CREATE SCHEMA IF NOT EXISTS %I', schema),
    format('GRANT USAGE ON SCHEMA %I TO %I', schema, 'read_' || schema),
    format('GRANT USAGE, CREATE ON SCHEMA %I TO %I', schema, 'write_' || schema),
    format('GRANT CONNECT, TEMPORARY ON DATABASE %I TO %I, %I', current_database(), 'read_' || schema, 'write_' || schema)
FROM wanted \gexec

SELECT format('GRANT %I TO %I', membership, login)
FROM wanted
WHERE NOT pg_has_role(login, membership, 'MEMBER') \gexec

SELECT
    format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I GRANT SELECT ON TABLES TO %I', login, schema, 'read_' || schema),
    format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I GRANT ALL ON TABLES TO %I', login, schema, membership),
    format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I GRANT ALL ON SEQUENCES TO %I', login, schema, membership)
FROM wanted
WHERE access = 'write' \gexec

-- A location loses the rights it no longer lists, and a removed location loses all.
SELECT format('REVOKE %I FROM %I', granted.rolname, holder.rolname)
FROM pg_auth_members
JOIN pg_roles AS granted ON granted.oid = roleid
JOIN pg_roles AS holder ON holder.oid = member
WHERE holder.rolname LIKE 'location\_%'
  AND granted.rolname ~ '^(read|write)_'
  AND (holder.rolname, granted.rolname) NOT IN (SELECT login, membership FROM wanted) \gexec
