# Gives the bundled Postgres its databases, roles and rights. Safe to repeat.
# Each variable PASSWORD_<role> makes a login. RIGHTS and WAREHOUSE_SQL are warehouse.sql's input and text.
set -euo pipefail
sql() { psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 "$@"; }

for variable in "${!PASSWORD_@}"; do
  if [[ ! ${!variable} =~ ^[A-Za-z0-9._~-]+$ ]]; then
    echo "The password of ${variable#PASSWORD_} goes into a URL: use only letters, digits and . _ ~ -" >&2
    exit 1
  fi
done

until pg_isready --timeout 2; do sleep 1; done

for variable in "${!PASSWORD_@}"; do
  sql --set role="${variable#PASSWORD_}" --set password="${!variable}" <<'SQL'
SET log_min_error_statement = panic;  -- a failed statement would be logged with its password
SELECT format('CREATE ROLE %I', :'role') WHERE to_regrole(:'role') IS NULL \gexec
ALTER ROLE :"role" PASSWORD :'password';
SQL
done

for owned in dagster:dagster ledger:ledger warehouse:postgres; do
  sql --set database="${owned%:*}" --set owner="${owned#*:}" <<'SQL'
SELECT format('CREATE DATABASE %I OWNER %I', :'database', :'owner')
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'database') \gexec
REVOKE ALL ON DATABASE :"database" FROM PUBLIC;
SQL
done

sql --dbname warehouse --single-transaction --set rights="$RIGHTS" --file - <<<"$WAREHOUSE_SQL"

# Last, so that nothing starts work on a half-made server.
for variable in "${!PASSWORD_@}"; do
  sql --set role="${variable#PASSWORD_}" <<<'ALTER ROLE :"role" LOGIN'
done
echo "Provisioned."
