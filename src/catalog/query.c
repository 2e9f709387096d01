/*
 * query.c - the SQL that reads a database's catalogs for the hazard list.
 *
 * A row is (kind, name, fact, value). The first is ('h', server encoding, '', fingerprint).
 *
 *   kind  the name is of                         fact  the value is
 *   c     a function                             d     its provolatile if it is trusted; else 'u',
 *   u     one that can take a single argument          or 'x' if its code cannot be read
 *   r     a relation, when it is read            s, p  its body, in SQL or PL/pgSQL
 *   w     a relation, when it is written         t     a stored tree that calls set_config()
 *   p     a relation, when a read is planned     c     a function that it calls
 *   q     an operator, cast or type              r, w  a relation that it reads, or writes
 *   d     a domain                               b     one that it passes reads and writes to
 *   e     an event trigger                       f     the handler of this foreign table
 *   m     nothing: see ROLE_MAINTENANCE
 *
 * Names and values are the server's own bytes, escaped to ASCII, so client_encoding plays no part.
 * Every name and operator is qualified, and no literal has a backslash, so neither do search_path
 * and standard_conforming_strings. Threads: any.
 */
#include "pgsluice/catalog/hazards.h"
#include "pgsluice/catalog/scan.h"

/* clang-format off */

/* OPERATOR() has one precedence, so a compound operand needs parentheses. */
#define EQ " OPERATOR(pg_catalog.=) "
#define NE " OPERATOR(pg_catalog.<>) "
#define GE " OPERATOR(pg_catalog.>=) "
#define LE " OPERATOR(pg_catalog.<=) "
#define ONE_OF(list) EQ "ANY ('{" list "}')"
#define TEXT "::pg_catalog.text"
#define HAS(text, part) "(pg_catalog.strpos(" text ", " part ")" GE "1)"
#define ESCAPED(text) "pg_catalog.encode(pg_catalog.convert_to(" text ", 'SQL_ASCII'), 'escape')"

/* Made after initdb. */
#define IS_USERS(oid) "(" oid GE "16384::pg_catalog.oid)"
#define LASTING_SCHEMA(oid) "NOT " oid EQ "ANY (SELECT oid FROM temp_schema)"
#define LASTING_TABLE(oid) "NOT " oid EQ "ANY (SELECT oid FROM temp_table)"

/*
 * Their functions keep no state in the session and run no SQL of a user's, but for those in
 * builtin.c and the volatile ones in SQL or PL/pgSQL, which are read like anyone's.
 */
#define TRUSTED_EXTENSIONS \
	"address_standardizer,amcheck,autoinc,bloom,btree_gin,btree_gist,citext,cube,dblink," \
	"dict_int,dict_xsyn,earthdistance,file_fdw,fuzzystrmatch,h3,h3_postgis,hll,hstore," \
	"insert_username,intagg,intarray,ip4r,isn,lo,ltree,moddatetime,pageinspect,pg_bigm," \
	"pg_buffercache,pg_freespacemap,pg_logicalinspect,pg_prewarm,pg_stat_statements,pg_trgm," \
	"pg_uuidv7,pg_visibility,pg_walinspect,pgaudit,pgcrypto,pgrowlocks,pgstattuple,plpgsql," \
	"postgis,postgis_raster,postgis_sfcgal,postgis_topology,postgres_fdw,prefix," \
	"roaringbitmap,rum,seg,semver,sslinfo,tcn,tdigest,tsm_system_rows,tsm_system_time," \
	"unaccent,uuid-ossp,vector"

/*
 * The statements of one Query share a transaction, so these end with it. Without them a client's
 * time-out could keep a database from ever having a list, and the stale statistics of a catalog
 * that has just grown could make a join quadratic. Hashing is also faster here than sorting.
 * transaction_timeout exists from PostgreSQL 17, and its SELECT gives no row.
 */
#define PREAMBLE \
	"SET TRANSACTION ISOLATION LEVEL READ COMMITTED;" \
	"SET LOCAL statement_timeout = '60s';" \
	"SET LOCAL lock_timeout = '250ms';" \
	"SELECT WHERE CASE WHEN pg_catalog.current_setting('transaction_timeout', true)" NE "'0'" \
	"  THEN pg_catalog.set_config('transaction_timeout', '0', true) IS NULL END;" \
	"SET LOCAL jit = off;" \
	"SET LOCAL max_parallel_workers_per_gather = 0;" \
	"SET LOCAL work_mem = '16MB';" \
	"SET LOCAL enable_seqscan = on;" \
	"SET LOCAL enable_hashjoin = on;" \
	"SET LOCAL enable_hashagg = on;" \
	"SET LOCAL enable_nestloop = off;" \
	"SET LOCAL enable_sort = off;"

#define IS_TABLE "relpersistence" NE "'t' AND relkind" ONE_OF("r,p,v,m,f")
#define IS_OWN_TYPE /* neither a table's row nor another type's array */ \
	"typrelid" EQ "0::pg_catalog.oid AND (typtype" EQ "'d' OR typcategory" NE "'A')"
#define HAS_EXPRESSION "(indexprs IS NOT NULL OR indpred IS NOT NULL)"

/* A sum does not depend on the order of the rows. Rows that are never updated go by their OIDs. */
#define SUM(hash, from) "(SELECT pg_catalog.sum(" hash ") FROM pg_catalog." from ")"
#define VERSIONS(from) \
	SUM("pg_catalog.hashtextextended(xmin" TEXT ", oid::pg_catalog.int8)" \
	    " OPERATOR(pg_catalog.>>) 32", from)
#define OIDS(oid, from) SUM("pg_catalog.hashoid(" oid ")", from)

/* pg_class is the largest, so it is read once; VACUUM and TRUNCATE must not count as changes. */
#define FINGERPRINT_TABLES \
	"temp_schema AS (SELECT oid FROM pg_catalog.pg_namespace" \
	"  WHERE pg_catalog.starts_with(nspname" TEXT ", 'pg_temp_'))," \
	"class_scan AS (SELECT" \
	"  pg_catalog.sum(pg_catalog.hashnameextended(relname, oid::pg_catalog.int8)" \
	"    OPERATOR(pg_catalog.>>) 32) FILTER (WHERE relpersistence" NE "'t') AS names," \
	"  pg_catalog.array_agg(oid) FILTER (WHERE relpersistence" EQ "'t') AS temp" \
	"  FROM pg_catalog.pg_class WHERE relkind" ONE_OF("r,p,v,m,f") ")," \
	"temp_table AS (SELECT pg_catalog.unnest(temp) AS oid FROM class_scan)"

#define FINGERPRINT "pg_catalog.concat_ws(' ', (SELECT names FROM class_scan)," \
	VERSIONS("pg_proc WHERE " IS_USERS("oid") " AND " LASTING_SCHEMA("pronamespace")) "," \
	VERSIONS("pg_type WHERE " IS_OWN_TYPE " AND " LASTING_SCHEMA("typnamespace")) "," \
	VERSIONS("pg_rewrite WHERE " LASTING_TABLE("ev_class")) "," \
	VERSIONS("pg_trigger WHERE NOT tgisinternal AND " LASTING_TABLE("tgrelid")) "," \
	VERSIONS("pg_policy WHERE " LASTING_TABLE("polrelid")) "," \
	VERSIONS("pg_event_trigger") "," \
	VERSIONS("pg_extension") "," \
	VERSIONS("pg_foreign_data_wrapper") "," \
	OIDS("oid", "pg_operator WHERE " LASTING_SCHEMA("oprnamespace")) "," \
	OIDS("oid", "pg_cast") "," \
	OIDS("oid", "pg_amproc") "," \
	OIDS("oid", "pg_attrdef WHERE " LASTING_TABLE("adrelid")) "," \
	OIDS("oid", "pg_constraint WHERE contype" ONE_OF("c,f") \
	     " AND " LASTING_SCHEMA("connamespace")) "," \
	OIDS("oid", "pg_statistic_ext WHERE " LASTING_TABLE("stxrelid")) "," \
	OIDS("indexrelid", "pg_index WHERE " HAS_EXPRESSION " AND " LASTING_TABLE("indrelid")) "," \
	SUM("pg_catalog.hashoidextended(inhrelid, inhparent::pg_catalog.int8)" \
	    " OPERATOR(pg_catalog.>>) 32", "pg_inherits WHERE " LASTING_TABLE("inhrelid")) ")"

/*
 * PostgreSQL 13 has neither prosqlbody nor stxexprs. There the inner query finds no such column
 * and takes the outer one's NULL.
 */
#define WITH_OPTIONAL(column, catalog, columns) \
	"(SELECT found.* FROM (SELECT NULL" TEXT " AS " column ") AS absent, LATERAL (SELECT " \
	columns ", " column TEXT " AS " column " FROM pg_catalog." catalog ") AS found)"

#define NAME_TABLES \
	"rel AS (SELECT oid, relname" TEXT " AS name, relkind FROM pg_catalog.pg_class" \
	"  WHERE " IS_TABLE ")," \
	"trusted AS (SELECT objid FROM pg_catalog.pg_depend" \
	"  WHERE classid" EQ "'pg_catalog.pg_proc'::pg_catalog.regclass::pg_catalog.oid" \
	"  AND refclassid" EQ "'pg_catalog.pg_extension'::pg_catalog.regclass::pg_catalog.oid" \
	"  AND deptype" EQ "'e' AND refobjid" EQ "ANY (SELECT oid FROM pg_catalog.pg_extension" \
	"    WHERE extname" ONE_OF(TRUSTED_EXTENSIONS) "))," \
	"fn AS (SELECT p.*, proname" TEXT " AS name, lanname, " IS_USERS("p.oid") " AS is_users," \
	"  NOT " IS_USERS("p.oid") " OR p.oid" EQ "ANY (SELECT objid FROM trusted) AS is_trusted" \
	"  FROM " WITH_OPTIONAL("prosqlbody", "pg_proc", "oid, proname, pronamespace, prolang," \
	     " prokind, provolatile, pronargs, pronargdefaults, proargdefaults, prosrc") " AS p" \
	"  JOIN pg_catalog.pg_language l ON l.oid" EQ "prolang" \
	"  WHERE " LASTING_SCHEMA("pronamespace") ")," \
	"user_type AS (SELECT oid, typdefaultbin, typinput, typoutput, typreceive, typsend," \
	"  CASE WHEN typtype" EQ "'d' THEN 'd' ELSE 'q' END AS kind, pg_catalog.concat(" \
	"    CASE WHEN typtype" EQ "'d' THEN 'domain ' ELSE 'type ' END, typname) AS name" \
	"  FROM pg_catalog.pg_type WHERE " IS_USERS("oid") " AND " IS_OWN_TYPE \
	"  AND " LASTING_SCHEMA("typnamespace") ")"

/* Stored trees of relations, with the fact that a relation in the tree stands for. */
#define TABLE_TREES \
	"rel_tree (kind, oid, fact, tree) AS (" \
	"  SELECT CASE WHEN relkind" EQ "'v' AND ev_type" EQ "'1' THEN 'r' ELSE 'w' END," \
	"    ev_class," \
	"    CASE WHEN ev_type" NE "'1' THEN 'w' WHEN relkind" EQ "'v' THEN 'b' ELSE 'r' END," \
	"    pg_catalog.concat(ev_action, ev_qual)" \
	"    FROM pg_catalog.pg_rewrite w JOIN rel ON rel.oid" EQ "ev_class" \
	"    WHERE ev_type" EQ "'1' OR " IS_USERS("w.oid") \
	"  UNION ALL SELECT 'r', polrelid, 'r', polqual" TEXT " FROM pg_catalog.pg_policy" \
	"  UNION ALL SELECT 'w', polrelid, 'r', polwithcheck" TEXT " FROM pg_catalog.pg_policy" \
	"  UNION ALL SELECT 'w', tgrelid, 'r', tgqual" TEXT " FROM pg_catalog.pg_trigger" \
	"    WHERE tgqual IS NOT NULL" \
	"  UNION ALL SELECT 'w', adrelid, 'r', adbin" TEXT " FROM pg_catalog.pg_attrdef" \
	"  UNION ALL SELECT 'w', conrelid, 'r', conbin" TEXT " FROM pg_catalog.pg_constraint" \
	"    WHERE conbin IS NOT NULL" \
	"  UNION ALL SELECT kind, oid, 'r', tree FROM (VALUES ('p'), ('m')) AS kinds (kind), (" \
	"    SELECT indrelid, pg_catalog.concat(indexprs, indpred) FROM pg_catalog.pg_index" \
	"      WHERE " HAS_EXPRESSION \
	"    UNION ALL SELECT partrelid, partexprs" TEXT " FROM pg_catalog.pg_partitioned_table" \
	"    UNION ALL SELECT stxrelid, stxexprs" \
	"      FROM " WITH_OPTIONAL("stxexprs", "pg_statistic_ext", "stxrelid") " AS s" \
	"  ) AS planned (oid, tree))"

/*
 * A call of current_setting() whose constant argument has a dot, 46, after its length word. Each
 * rider of a batch has its own custom settings, so a tenant's policy keeps no read out of one.
 */
#define READS_CUSTOM_SETTING(piece) \
	piece " OPERATOR(pg_catalog.~) '^(2077|3294) [^{]*[{]CONST [^{}[]*[[]( -?[0-9]+){4,} 46 '"

#define ALL_TREES \
	"tree (kind, name, fact, tree) AS (" \
	"  SELECT kind, name, fact, tree FROM rel_tree t JOIN rel ON rel.oid" EQ "t.oid" \
	"  UNION ALL SELECT 'c', name," \
	"    CASE WHEN prosqlbody OPERATOR(pg_catalog.~) ':commandType [2-9]'" \
	"      THEN 'w' ELSE 'r' END," \
	"    pg_catalog.concat(prosqlbody, proargdefaults) FROM fn" \
	"    WHERE is_users AND (prosqlbody IS NOT NULL OR proargdefaults IS NOT NULL)" \
	"  UNION ALL SELECT kind, name, 'r', typdefaultbin" TEXT " FROM user_type" \
	"  UNION ALL SELECT kind, name, 'r', conbin" TEXT \
	"    FROM pg_catalog.pg_constraint JOIN user_type t ON t.oid" EQ "contypid)," \
	"mention AS (SELECT DISTINCT kind, name, COALESCE(called, fact) AS fact," \
	"    pg_catalog.split_part(piece, ' ', 1) AS id" \
	"  FROM (SELECT kind, name, fact, called," \
	"      pg_catalog.unnest(pg_catalog.string_to_array(tree, marker)) AS piece" \
	"    FROM tree, (VALUES (':funcid ', 'c'), ('fnoid ', 'c'), (':tsmhandler ', 'c')," \
	"      (':relid ', NULL)) AS markers (marker, called)" \
	"    WHERE " HAS("tree", "marker") ") AS pieces" \
	"  WHERE NOT " READS_CUSTOM_SETTING("piece") ")"

/* Catalog columns that hold a function. */
#define CALLS \
	"direct_call (kind, name, oid) AS (" \
	"  SELECT 'w', name, tgfoid FROM pg_catalog.pg_trigger JOIN rel ON rel.oid" EQ "tgrelid" \
	"    WHERE NOT tgisinternal" \
	"  UNION ALL SELECT 'm', '', tgfoid FROM pg_catalog.pg_trigger" \
	"    WHERE (tgtype::pg_catalog.int4 OPERATOR(pg_catalog.&) 32)" NE "0" \
	"    AND " LASTING_TABLE("tgrelid") \
	"  UNION ALL SELECT 'c', name, pg_catalog.unnest(ARRAY[aggtransfn, aggfinalfn," \
	"    aggcombinefn," \
	"      aggserialfn, aggdeserialfn, aggmtransfn, aggminvtransfn," \
	"        aggmfinalfn])::pg_catalog.oid" \
	"    FROM pg_catalog.pg_aggregate JOIN fn ON fn.oid" EQ "aggfnoid::pg_catalog.oid" \
	"    WHERE is_users AND NOT is_trusted" \
	"  UNION ALL SELECT 'c', alias.name, fn.oid FROM fn AS alias" \
	"    JOIN fn ON fn.prosrc" EQ "alias.prosrc" \
	"    WHERE alias.lanname" EQ "'internal' AND alias.prokind" NE "'a'" \
	"      AND NOT alias.is_trusted" \
	"    AND NOT fn.is_users" \
	"  UNION ALL SELECT 'q', pg_catalog.concat('operator ', oprname), oprcode::pg_catalog.oid" \
	"    FROM pg_catalog.pg_operator" \
	"    WHERE " IS_USERS("oid") " AND " LASTING_SCHEMA("oprnamespace") \
	"  UNION ALL SELECT 'q', pg_catalog.concat('cast by function ', name), castfunc" \
	"    FROM pg_catalog.pg_cast c JOIN fn ON fn.oid" EQ "castfunc WHERE " IS_USERS("c.oid") \
	"  UNION ALL SELECT 'q', pg_catalog.concat('operator class with function ', name), fn.oid" \
	"    FROM pg_catalog.pg_amproc a JOIN fn ON fn.oid" EQ "amproc::pg_catalog.oid" \
	"    WHERE " IS_USERS("a.oid") \
	"  UNION ALL SELECT kind, name," \
	"      pg_catalog.unnest(ARRAY[typinput, typoutput, typreceive, typsend])::pg_catalog.oid" \
	"    FROM user_type" \
	"  UNION ALL SELECT kind, name," \
	"      pg_catalog.unnest(ARRAY[rngcanonical, rngsubdiff])::pg_catalog.oid" \
	"    FROM pg_catalog.pg_range JOIN user_type t ON t.oid" EQ "rngtypid" \
	"  UNION ALL SELECT 'e', pg_catalog.concat('event trigger ', evtname), evtfoid" \
	"    FROM pg_catalog.pg_event_trigger WHERE evtenabled" NE "'D' AND evtevent" NE "'login')"

/* A partition is checked against its parent's key; a key's actions write the referring table. */
#define TABLE_LINKS \
	"rel_link (kind, oid, fact, target) AS (" \
	"  SELECT 'r', inhparent, 'b', inhrelid FROM pg_catalog.pg_inherits" \
	"  UNION ALL SELECT 'w', inhrelid, 'r', inhparent FROM pg_catalog.pg_inherits" \
	"  UNION ALL SELECT 'w', confrelid, 'w', conrelid FROM pg_catalog.pg_constraint" \
	"    WHERE confupdtype" ONE_OF("c,n,d") " OR confdeltype" ONE_OF("c,n,d") ")"

/* An immutable built-in neither has effects nor keeps a read out of a batch. */
#define MATTERS "(fn.is_users OR fn.provolatile" NE "'i')"

/*
 * UNION leaves one row of what every tenant's schema repeats. A default's nextval() is left out,
 * as any write may advance a sequence. A type's name counts as a function: int4(x) is a cast.
 */
#define FACTS \
	"fact (kind, name, fact, value) AS (" \
	"  SELECT CASE WHEN pronargs" GE "1" \
	"    AND (pronargs OPERATOR(pg_catalog.-) pronargdefaults)" LE "1" \
	"      THEN 'u' ELSE 'c' END, name, 'd'," \
	"    CASE WHEN NOT lanname" ONE_OF("sql,plpgsql,internal") " AND NOT is_trusted THEN 'x'" \
	"      WHEN is_trusted THEN provolatile" TEXT " ELSE 'u' END FROM fn" \
	"  UNION SELECT 'c', typname" TEXT ", 'd', 'i' FROM pg_catalog.pg_type" \
	"    WHERE " IS_OWN_TYPE " AND " LASTING_SCHEMA("typnamespace") \
	"  UNION SELECT 'c', name, CASE WHEN lanname" EQ "'sql' THEN 's' ELSE 'p' END, prosrc" \
	"    FROM fn" \
	"    WHERE is_users AND lanname" ONE_OF("sql,plpgsql") \
	"    AND (NOT is_trusted OR provolatile" EQ "'v')" \
	"  UNION SELECT kind, name, 't', tree FROM tree" \
	"    WHERE " HAS("tree", "' :funcid " SET_CONFIG_OID " '") \
	"  UNION SELECT kind, m.name, 'c', fn.name FROM mention m JOIN fn ON fn.oid" TEXT EQ "id" \
	"    WHERE fact" EQ "'c' AND id" NE "'" SET_CONFIG_OID "' AND " MATTERS \
	"    AND NOT (kind" EQ "'w' AND fn.name" EQ "'nextval' AND NOT fn.is_users)" \
	"  UNION SELECT kind, m.name, fact, rel.name FROM mention m" \
	"    JOIN rel ON rel.oid" TEXT EQ "id" \
	"    WHERE fact" NE "'c'" \
	"  UNION SELECT kind, c.name, 'c', fn.name FROM direct_call c" \
	"    JOIN fn ON fn.oid" EQ "c.oid" \
	"    WHERE " MATTERS \
	"  UNION SELECT kind, rel.name, fact, other.name FROM rel_link l" \
	"    JOIN rel ON rel.oid" EQ "l.oid JOIN rel AS other ON other.oid" EQ "target" \
	"  UNION SELECT 'r', rel.name, 'f', fn.name FROM pg_catalog.pg_foreign_table" \
	"    JOIN rel ON rel.oid" EQ "ftrelid" \
	"    JOIN pg_catalog.pg_foreign_server s ON s.oid" EQ "ftserver" \
	"    JOIN pg_catalog.pg_foreign_data_wrapper w ON w.oid" EQ "srvfdw" \
	"    JOIN fn ON fn.oid" EQ "fdwhandler)"

const char *hazards_query(void)
{
	return PREAMBLE "WITH " FINGERPRINT_TABLES "," NAME_TABLES "," TABLE_TREES "," ALL_TREES ","
		CALLS "," TABLE_LINKS "," FACTS
		" SELECT 'h', pg_catalog.getdatabaseencoding()" TEXT ", '', " FINGERPRINT
		" UNION ALL SELECT kind, " ESCAPED("name") ", fact, " ESCAPED("value") " FROM fact";
}

const char *hazards_fingerprint_query(void)
{
	return PREAMBLE "WITH " FINGERPRINT_TABLES " SELECT " FINGERPRINT;
}

/* clang-format on */
