//! The sequence that gave a column its keys until it was adopted.

use pgrx::PgSqlErrorCode::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST;
use pgrx::pg_sys::Oid;
use shardid_pg::error::NOT_PERMITTED;
use shardid_pg::spi;
use shardid_pg::subtransaction::attempt;

use crate::pg::sequence;

pub struct OldSequence {
    pub oid: Oid,
    /// Qualified and quoted.
    pub name: String,
    /// It goes with the column's identity.
    pub is_identity: bool,
}

/// Where a sequence stood when a column stopped using it. This is a line of the sequence's
/// comment, which lasts as long as the sequence does, through dumps too.
#[derive(PartialEq)]
pub struct Mark(pub Option<i64>);

impl Mark {
    /// `column` is qualified and quoted.
    fn prefix(column: &str) -> String {
        format!("shardid: {column} left this sequence at ")
    }
}

impl OldSequence {
    /// Those that the column owns or its default calls, in any partition or child.
    pub fn of(table: Oid, column: &str) -> Vec<Self> {
        const QUERY: &str = "
            WITH RECURSIVE tree (relation) AS (
                SELECT $1 UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = relation)
            SELECT seqrelid, seqrelid::regclass::text AS name, bool_or(is_identity) AS is_identity
            FROM tree JOIN pg_attribute ON (attrelid, attname) = (relation, $2), LATERAL (
                SELECT objid, deptype = 'i' FROM pg_depend
                WHERE (classid, refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, 'pg_class'::regclass, relation, attnum)
                UNION ALL
                SELECT refobjid, false
                FROM pg_attrdef JOIN pg_depend ON (classid, objid, refclassid) = ('pg_attrdef'::regclass, pg_attrdef.oid, 'pg_class'::regclass)
                WHERE (adrelid, adnum) = (relation, attnum) AND strpos(adbin::text, format(':funcid %s ', 'nextval'::regproc::oid)) > 0
            ) AS used (object, is_identity) JOIN pg_sequence ON seqrelid = object
            GROUP BY seqrelid ORDER BY name";
        spi::select(QUERY, &[table.into(), column.into()], |row| Self {
            oid: row.get("seqrelid"),
            name: row.text("name"),
            is_identity: row.get("is_identity"),
        })
    }

    pub fn last_value(&self) -> Option<i64> {
        sequence::inspect(self.oid)?.1
    }

    /// The columns whose defaults call it, outside `table` and its descendants, as a list for a message.
    pub fn other_users(&self, table: Oid) -> Option<String> {
        const QUERY: &str = "
            WITH RECURSIVE tree (relation) AS (
                SELECT $2 UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = relation)
            SELECT string_agg(DISTINCT format('%s.%I', adrelid::regclass, attname), ', ')
            FROM pg_depend JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
            JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
            WHERE (refclassid, refobjid) = ('pg_class'::regclass, $1) AND adrelid NOT IN (TABLE tree)";
        spi::text(QUERY, &[self.oid.into(), table.into()])
    }

    /// Puts a twin in its place. A connection remembers `currval` by OID, so the twin's is an
    /// error where this one's would be the key of an earlier row.
    pub fn retire(self, column: &str) {
        if self.is_identity || self.mark(column) == Some(Mark(self.last_value())) {
            return;
        }
        let marking = self.marking(column);
        // Each may be beyond the caller's rights, and neither is worth refusing the table for.
        let replaced = attempt(|| self.replace());
        let marked = attempt(|| spi::run(&marking, &[]));
        if let Err(error) = replaced.and(marked) {
            if !error.is(NOT_PERMITTED) && !error.is(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST) {
                error.raise();
            }
            error
                .about(&format!("currval('{}') may still give an earlier row's key", self.name))
                .hint("Reconnect the clients, which makes it an error.")
                .warn();
        }
    }

    fn replace(&self) {
        let run = |statement: &String| spi::run(statement, &[]);
        let grants = self.for_each_privilege("GRANT %1$s ON SEQUENCE %2$s TO %3$s %4$s");
        let held = self.for_each_privilege("%1$s %3$s %4$s");
        spi::select(include_str!("twin.sql"), &[self.oid.into()], |row| row.text("statement"))
            .iter()
            .for_each(run);
        // Among other things, ALTER DEFAULT PRIVILEGES may have given the twin more.
        if self.for_each_privilege("%1$s %3$s %4$s") != held {
            self.for_each_privilege("REVOKE %1$s ON SEQUENCE %2$s FROM %3$s").iter().for_each(run);
            grants.iter().for_each(run);
        }
    }

    /// `template` is given the privilege, the sequence, the grantee and the grant option.
    fn for_each_privilege(&self, template: &str) -> Vec<String> {
        const QUERY: &str = "
            SELECT format($2, privilege_type, $1, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                          CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) AS line
            FROM pg_class, aclexplode(coalesce(relacl, acldefault('s', relowner))) WHERE oid = $1::regclass";
        spi::select(QUERY, &[self.name.as_str().into(), template.into()], |row| row.text("line"))
    }

    pub fn mark(&self, column: &str) -> Option<Mark> {
        let comment = self.comment();
        let value = comment.split_once(&Mark::prefix(column))?.1.lines().next()?;
        Some(Mark(value.parse().ok()))
    }

    /// The statement that marks where it stands now, and keeps the rest of its comment.
    pub fn marking(&self, column: &str) -> String {
        let (comment, prefix) = (self.comment(), Mark::prefix(column));
        let (before, rest) = comment.split_once(&prefix).unwrap_or((&comment, ""));
        let after = rest.split_once('\n').map_or("", |(_, after)| after);
        let value = self.last_value().map_or("its start".into(), |it| it.to_string());
        let comment = [before.trim_end(), &format!("{prefix}{value}"), after].join("\n");
        format!("COMMENT ON SEQUENCE {} IS {};", self.name, spi::quote_literal(comment.trim()))
    }

    fn comment(&self) -> String {
        spi::text("SELECT obj_description($1, 'pg_class')", &[self.oid.into()]).unwrap_or_default()
    }
}
