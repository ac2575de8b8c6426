-- Writes types.tsv: psql -XAtF $'\t' -f types.sql, on PostgreSQL 15.
SELECT oid, typname, format_type(oid, NULL), typlen, typtype, typcategory, typalign, typstorage, typarray, typcollation,
       typinput::oid, typinput, typoutput::oid, typoutput, typreceive::oid, typreceive, typsend::oid, typsend
FROM pg_type
WHERE typtype IN ('b', 'p') AND typname !~ '^_'
ORDER BY oid;
