-- For each way in which this role's default privileges differ from PostgreSQL's own, in all schemas:
-- the statement that undoes it, and the one that brings it back.
WITH defaults AS (
    SELECT defaclacl, acldefault(CASE defaclobjtype WHEN 'S' THEN 's' ELSE defaclobjtype END, defaclrole) AS built_in,
           CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'ROUTINES'
                              WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS' END AS kind
    FROM pg_default_acl JOIN pg_roles r ON r.oid = defaclrole
    WHERE rolname = current_user AND defaclnamespace = 0 AND defaclobjtype IN ('r', 'S', 'f', 'T', 'n')
)
SELECT CASE WHEN is_added THEN take ELSE give END, CASE WHEN is_added THEN give ELSE take END
FROM defaults, LATERAL (
    (SELECT true AS is_added, * FROM aclexplode(defaclacl) EXCEPT SELECT true, * FROM aclexplode(built_in))
    UNION ALL
    (SELECT false, * FROM aclexplode(built_in) EXCEPT SELECT false, * FROM aclexplode(defaclacl))
) AS differences,
     coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role,
     format('ALTER DEFAULT PRIVILEGES GRANT %s ON %s TO %s%s;', privilege_type, kind, role,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS give,
     format('ALTER DEFAULT PRIVILEGES REVOKE %s ON %s FROM %s;', privilege_type, kind, role) AS take
ORDER BY is_added DESC
