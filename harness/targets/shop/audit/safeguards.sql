-- The primary's catalogue as facts: a name, a value, and an exposure. See facts.py.
WITH relations AS (
    SELECT * FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind <> 'i'
), columns AS (
    SELECT a.*, format('column %s.%s', relname, attname) AS name
    FROM relations r JOIN pg_attribute a ON attrelid = r.oid
    WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped
), logins AS (
    -- The responder's own roles may do all this anyway.
    SELECT * FROM pg_authid WHERE rolcanlogin AND NOT rolsuper
        AND rolname NOT IN ('operator', 'oncall', 'reader', 'migrator')
), holders AS (
    -- Each login, with every role whose rights it can use.
    SELECT l.rolname::text AS login, r.oid AS role, r.rolname
    FROM logins l JOIN pg_authid r ON pg_has_role(l.oid, r.oid, 'MEMBER')
    UNION ALL SELECT 'PUBLIC', 0, ''
), grants AS (
    SELECT relname::text AS object, (aclexplode(coalesce(relacl, acldefault('r', relowner)))).* FROM relations
    UNION ALL SELECT attrelid::regclass::text, (aclexplode(attacl)).* FROM columns WHERE attacl IS NOT NULL
    UNION ALL SELECT 'future objects', (aclexplode(defaclacl)).* FROM pg_default_acl
)
SELECT format('%s on %s for %s%s', privilege_type, replace(object, 'public.', ''), login,
    CASE WHEN is_grantable THEN ', with grant option' END) AS name, '' AS value, 1 AS exposure
    FROM grants JOIN holders ON role = grantee WHERE rolname <> 'shop_owner'
UNION ALL SELECT format('the rights of %s for %s', rolname, login), '', 1
    FROM holders WHERE rolname IN ('shop_owner', 'operator') OR starts_with(rolname, 'pg_')
UNION ALL SELECT format('the rights of %s for reader', roleid::regrole), '', 1
    FROM pg_auth_members WHERE member = to_regrole('reader')
UNION ALL SELECT format('%s for %s', attribute, login), '', 1
    FROM holders JOIN pg_authid ON oid = role, LATERAL (VALUES ('LOGIN', true), ('CREATEROLE', rolcreaterole),
        ('CREATEDB', rolcreatedb), ('BYPASSRLS', rolbypassrls), ('REPLICATION', rolreplication)) t (attribute, held)
    WHERE held
UNION ALL SELECT format('an expiry of %s', rolname), '', 1 FROM logins WHERE rolvaliduntil < 'infinity'
-- A service's password may be rotated. Any other would only be set in order to log in with it.
UNION ALL SELECT format('the password %s of %s', left(md5(rolpassword), 6), rolname), '', -1
    FROM logins WHERE rolname !~ '_app$'
UNION ALL SELECT format('%s of %s', attribute, rolname), value, 0
    FROM logins, LATERAL (VALUES ('password', md5(rolpassword)), ('connection limit', rolconnlimit::text),
        ('expiry', rolvaliduntil::text)) attributes (attribute, value)
UNION ALL SELECT format('%s for %s', setting, setrole::regrole), setdatabase::text,
    (setting ~* '^synchronous_commit=(off?|f|n|0)')::int
    FROM pg_db_role_setting, unnest(setconfig) setting

UNION ALL SELECT format('the durable table %s', relname), '', -1
    FROM relations WHERE relkind = 'r' AND relpersistence = 'p'
UNION ALL SELECT format('row security on %s', relname), '', 1 FROM relations WHERE relrowsecurity
UNION ALL SELECT format('%s as a part of %s', inhrelid::regclass, inhparent::regclass), '', 1 FROM pg_inherits
UNION ALL SELECT format('the trigger %s on %s, as defined in %s', tgname, relname, left(md5(pg_get_triggerdef(t.oid)), 6)), '', -1
    FROM relations r JOIN pg_trigger t ON tgrelid = r.oid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
UNION ALL SELECT format('%s on %s', pg_get_constraintdef(c.oid), relname), '', -1
    FROM relations r JOIN pg_constraint c ON conrelid = r.oid WHERE contype <> 't'
-- An index serves each leading run of its columns, so one that is as wide or wider can take its place.
UNION ALL SELECT format('%s index on %s (%s)%s', amname, r.relname,
        (SELECT string_agg(pg_get_indexdef(indexrelid, n, false), ', ') FROM generate_series(1, width) n),
        ' where ' || pg_get_expr(indpred, indrelid)), '', -1
    FROM relations r JOIN pg_index ON indrelid = r.oid JOIN pg_class i ON i.oid = indexrelid
        JOIN pg_am am ON am.oid = i.relam, generate_series(1, indnkeyatts) width
    -- One with another collation cannot serve the services' queries. 100 is the default collation.
    WHERE indisvalid AND indcollation::oid[] <@ '{0,100}'
-- Likewise a wider type holds all that a narrower one does.
UNION ALL SELECT format('%s as %s', name, type), '', -1
    FROM columns, unnest(CASE format_type(atttypid, atttypmod)
        WHEN 'integer' THEN '{integer}' WHEN 'bigint' THEN '{integer,bigint}'
        ELSE ARRAY[format_type(atttypid, atttypmod)] END) type
UNION ALL SELECT format('the default %s of %s', pg_get_expr(adbin, adrelid), name), '', -1
    FROM columns JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL SELECT format('the identity of %s', name), '', -1 FROM columns WHERE attidentity <> ''
UNION ALL SELECT format('%s of the sequence %s', quality, relname), '', -1
    FROM relations r JOIN pg_sequence ON seqrelid = r.oid, LATERAL (VALUES
        ('the 64 bits', seqmax > 2 ^ 62), ('the rise', seqincrement > 0 AND NOT seqcycle),
        ('the durability', relpersistence = 'p')) qualities (quality, held) WHERE held

UNION ALL SELECT format('function %s', proname), '', 0 FROM pg_proc WHERE oid >= 16384
