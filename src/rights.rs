//! Who may administer. Administrative functions run with their caller's rights, so the
//! right is an ordinary privilege on the map, and they can do nothing that the caller cannot.
//!
//! The tables belong to a superuser even if the extension does not. Administrators edit their rows,
//! but cannot alter them or give them triggers, which the readers in `pg` and the event trigger rely on.

use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, INVALID_ARGUMENT, NOT_PERMITTED, WRONG_STATE};
use shardid_pg::extension::{self, Extension};
use shardid_pg::spi::{self, quote_literal};
use shardid_pg::{context, session, settings};

use crate::catalog;
use crate::pg::relation::{self, Lock};

pub fn is_administrator(role: Oid) -> bool {
    relation::may_update(role, catalog::table(catalog::SHARD_MAP))
}

/// `action` completes "permission denied to ...".
pub fn require_administrator(action: &str) {
    catalog::citus::require_no_worker(action);
    require_administrator_of_this_node(action);
}

/// For what a Citus worker may do to itself.
pub fn require_administrator_of_this_node(action: &str) {
    if !is_administrator(session::user()) {
        let role = quoted(session::user());
        Error::new(NOT_PERMITTED, format!("permission denied to {action}"))
            .detail(format!("Role {role} does not administer shardid."))
            .hint(format!(
                "As the extension's owner, run: SELECT shardid.grant_admin({});",
                quote_literal(&role)
            ))
            .raise();
    }
}

/// Runs `work`, which acts on stored scripts, names or addresses. If the extension's owner is no
/// superuser, a superuser does so as that owner, as `ANALYZE` runs as a table's.
pub fn at_most_owners<T>(work: impl FnOnce() -> T) -> T {
    let extension = Extension::find();
    if !extension.is_outranked() {
        return work();
    }
    let result = context::confined_to(extension.owner, work);
    // The calling procedure goes on to call more by name, with the superuser's rights.
    if Extension::find().oid != extension.oid {
        Error::new(WRONG_STATE, "extension shardid was replaced during the call").raise();
    }
    // A step asks for this, and its settings have just been undone.
    settings::commit_synchronously();
    result
}

/// Gives `role` what administration needs, or takes it away.
pub fn set_administrator(role: Oid, administers: bool) {
    context::require_writable(if administers { c"grant_admin()" } else { c"revoke_admin()" });
    // With this lock the extension cannot be dropped, so the names below stay its own.
    relation::lock(catalog::table(catalog::SHARD_MAP), Lock::AccessShare);
    let (owner, name) = (Extension::find().owner, quoted(role));
    if !session::has_rights_of(session::user(), owner) {
        Error::new(NOT_PERMITTED, format!("permission denied to change the rights of role {name}"))
            .detail("Only the extension's owner chooses who administers shardid.")
            .raise();
    }
    let database = spi::quote_identifier(session::database_name());
    let relations = Relation::all();
    if administers {
        relations.iter().for_each(|relation| relation.grant(role, owner));
        if role == owner {
            relations.iter().for_each(|relation| relation.pass_initial_privileges_to(owner));
        }
        spi::run(&format!("GRANT CREATE ON DATABASE {database} TO {name}"), &[]);
        return;
    }
    if role == owner && !session::is_superuser(owner) {
        Error::new(INVALID_ARGUMENT, format!("role {name} owns extension shardid"))
            .detail("The owner always administers it.")
            .raise();
    }
    relations.iter().for_each(|relation| relation.revoke(role, owner));
    spi::run(&format!("REVOKE CREATE ON DATABASE {database} FROM {name}"), &[]);
}

/// The last step of an install or update script: opens the relations that it made to those who administer.
pub fn extend_to_new_relations() {
    const ADMINISTRATORS: &str = "
        SELECT DISTINCT grantee FROM pg_class, aclexplode(relacl)
        WHERE oid = 'shardid.shard_map'::regclass AND privilege_type = 'UPDATE' AND grantee NOT IN (0, relowner, $1)";
    if !session::is_superuser(session::user()) {
        Error::new(NOT_PERMITTED, "only the extension's scripts may extend rights").raise();
    }
    let mut made = Relation::all();
    made.retain(|it| relation::is_new(it.oid));
    made.iter().for_each(Relation::take_back_default_privileges);
    let owner = Extension::find().owner;
    let named: Vec<Oid> = spi::select(ADMINISTRATORS, &[owner.into()], |row| row.get("grantee"));
    for new in made {
        // As an initial privilege this is in no dump, and falls to whoever restores it.
        if !session::is_superuser(owner) {
            new.grant(owner, owner);
        }
        extension::outside_script(|| named.iter().for_each(|role| new.grant(*role, owner)));
    }
}

/// A table, view or sequence of schema `shardid`.
struct Relation {
    oid: Oid,
    /// Qualified and quoted.
    name: String,
    owner: Oid,
    is_sequence: bool,
}

impl Relation {
    fn all() -> Vec<Self> {
        const RELATIONS: &str = "
            SELECT oid, oid::regclass::text AS name, relowner, relkind = 'S' AS is_sequence FROM pg_class
            WHERE relnamespace = 'shardid'::regnamespace AND relkind IN ('r', 'p', 'v', 'S')";
        spi::select(RELATIONS, &[], |row| Self {
            oid: row.get("oid"),
            name: row.text("name"),
            owner: row.get("relowner"),
            is_sequence: row.get("is_sequence"),
        })
    }

    /// Never `TRIGGER`, `REFERENCES` or `TRUNCATE`. To restore a dump takes `UPDATE` on a sequence.
    fn privileges(&self, is_for_owner: bool) -> &'static str {
        match (self.is_sequence, is_for_owner) {
            (false, _) => "SELECT, INSERT, UPDATE, DELETE",
            (true, false) => "SELECT, USAGE",
            (true, true) => "SELECT, USAGE, UPDATE",
        }
    }

    /// The relation's owner is the grantor: for any other, a dump would have to log in as that role.
    fn grant(&self, role: Oid, extension_owner: Oid) {
        let is_for_owner = role == extension_owner;
        let (privileges, name, role) = (self.privileges(is_for_owner), &self.name, quoted(role));
        let option = if is_for_owner { " WITH GRANT OPTION" } else { "" };
        run_as(self.owner, &format!("GRANT {privileges} ON {name} TO {role}{option}"));
    }

    /// Before PostgreSQL 17, `REASSIGN OWNED` leaves them with the extension's former owner, whom every
    /// dump would then name, even once that role is gone. Only an owner has grant options among them.
    fn pass_initial_privileges_to(&self, owner: Oid) {
        const PASS: &str = "
            UPDATE pg_init_privs SET initprivs = ARRAY(
                SELECT item FROM unnest(initprivs) AS item
                WHERE NOT EXISTS (SELECT FROM aclexplode(ARRAY[item]) WHERE is_grantable)
                UNION ALL
                SELECT item FROM pg_class, unnest(relacl) AS item
                WHERE oid = $1 AND EXISTS (SELECT FROM aclexplode(ARRAY[item]) WHERE (grantee, grantor) = ($2, relowner)))
            WHERE (classoid, objoid, objsubid) = ('pg_class'::regclass, $1, 0)";
        let is_trusted_install = session::is_superuser(self.owner) && !session::is_superuser(owner);
        if pgrx::pg_sys::PG_MAJORVERSION_NUM < 17 && is_trusted_install {
            context::confined_to(self.owner, || spi::run(PASS, &[self.oid.into(), owner.into()]));
        }
    }

    fn revoke(&self, role: Oid, extension_owner: Oid) {
        let (privileges, name, role) = (self.privileges(false), &self.name, quoted(role));
        // After a restore, the grantor is the role that restored.
        for grantor in [self.owner, extension_owner] {
            run_as(grantor, &format!("REVOKE {privileges} ON {name} FROM {role}"));
        }
    }

    /// Everyone may read it, except that the key for public codes is for the database's owner.
    fn take_back_default_privileges(&self) {
        const REVOCATIONS: &str = "
            SELECT format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, oid::regclass,
                          CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) AS revocation
            FROM pg_class, aclexplode(relacl)
            WHERE oid = $1 AND grantee <> relowner AND (privilege_type, grantee) <>
                  ('SELECT', CASE relname WHEN 'public_id_key' THEN 'pg_database_owner'::regrole::oid ELSE 0 END)";
        for revocation in spi::select(REVOCATIONS, &[self.oid.into()], |row| row.text("revocation"))
        {
            spi::run(&revocation, &[]);
        }
    }
}

fn run_as(role: Oid, statement: &str) {
    context::confined_to(role, || spi::run(statement, &[]));
}

fn quoted(role: Oid) -> String {
    spi::quote_identifier(session::role_name(role))
}
