-- Writes tables.tsv: psql -XAtF $'\t' -f tables.sql, on PostgreSQL 15.
-- A line has a table's schema, name, id and kind, and then its columns. A column that is never NULL ends in `!`.
SELECT n.nspname, c.relname, c.oid, c.relkind,
       string_agg(a.attname || ':' || coalesce(base.typname, t.typname) || CASE WHEN a.attnotnull THEN '!' ELSE '' END,
                  ' ' ORDER BY a.attnum)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_type base ON base.oid = t.typbasetype
WHERE n.nspname IN ('pg_catalog', 'information_schema') AND c.relkind IN ('r', 'v') AND c.relname !~ '^_'
GROUP BY 1, 2, 3, 4
ORDER BY 1 DESC, 2;
