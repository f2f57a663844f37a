//! Letting a role use the routers and reach every server. What it may do there is up to each server.

use super::foreign::{self, Login};
use super::routers::{PARTS_SCHEMA, Router, SCHEMA};
use super::servers::Server;
use super::steps;
use crate::catalog::LOCAL;
use crate::spi::{self, quote_identifier};

fn all_servers() -> impl Iterator<Item = String> {
    Server::all().into_iter().map(|it| it.name).chain([LOCAL.into()])
}

pub fn grant(role: &str, login: &Login) {
    steps::begin(&format!("give role {role} access to the servers"));
    foreign::provide_loopback(&Login::UNCHANGED);
    for server in all_servers() {
        let name = foreign::server_name(&server);
        let (quoted, grantee) = (quote_identifier(name), quote_identifier(role));
        spi::run(&format!("GRANT USAGE ON FOREIGN SERVER {quoted} TO {grantee}"), &[]);
        foreign::map_role(name, role, login);
        if login.password.is_some() {
            foreign::try_login(&server, role, login);
        }
    }
    Router::in_service().iter().for_each(|router| router.grant_to(role));
}

pub fn revoke(role: &str) {
    steps::begin(&format!("take away the access of role {role}"));
    let role = quote_identifier(role);
    for server in all_servers().filter(|it| foreign::exists(foreign::server_name(it))) {
        let name = quote_identifier(foreign::server_name(&server));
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
