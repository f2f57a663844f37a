//! Letting a role use the routers and reach every server. What it may do there is up to each server.

use shardid_pg::spi::{self, quote_identifier};

use crate::catalog::routers::{PARTS_SCHEMA, SCHEMA};
use crate::catalog::{Router, servers};
use crate::cluster::routers::partitions;
use crate::cluster::rpc::foreign::{self, Login};
use crate::cluster::step;

pub fn grant(role: &str, login: &Login) {
    step::begin(&format!("give role {role} access to the servers"));
    foreign::provide_loopback(&Login::UNCHANGED);
    for server in servers::all_names() {
        let (quoted, grantee) = (quote_identifier(server.foreign_server()), quote_identifier(role));
        spi::run(&format!("GRANT USAGE ON FOREIGN SERVER {quoted} TO {grantee}"), &[]);
        foreign::map_role(&server, role, login);
        if login.password.is_some() {
            foreign::try_login(&server, role, login);
        }
    }
    Router::in_service().iter().for_each(|router| partitions::grant(router, role));
}

pub fn revoke(role: &str) {
    step::begin(&format!("take away the access of role {role}"));
    let role = quote_identifier(role);
    for server in servers::all_names().into_iter().filter(foreign::exists) {
        let name = quote_identifier(server.foreign_server());
        spi::run(
            &format!(
                "DROP USER MAPPING IF EXISTS FOR {role} SERVER {name}; REVOKE ALL ON FOREIGN SERVER {name} FROM {role}"
            ),
            &[],
        );
    }
    for router in Router::in_service() {
        spi::run(&format!("REVOKE ALL ON {} FROM {role}", router.parent()), &[]);
    }
    if spi::holds("SELECT to_regnamespace($1) IS NOT NULL", &[PARTS_SCHEMA.into()]) {
        spi::run(&format!("REVOKE ALL ON SCHEMA {SCHEMA}, {PARTS_SCHEMA} FROM {role}"), &[]);
    }
}
