//! The way to each shard, as of one reading of the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardid_core::id::Shard;
use shardid_core::layout::Layout;

use super::ClusterOptions;
use super::catalog::{Catalog, Place, Role};
use super::server::Server;
use super::session::Scope;
use crate::settings::Settings;

pub struct Map {
    pub catalog: Catalog,
    routes: BTreeMap<Shard, Route>,
    servers: Vec<Arc<Server>>,
}

pub struct Route {
    pub scope: Scope,
    /// Where its IDs are minted, and so where it is written to.
    pub owner: Arc<Server>,
    pub citus_worker: Option<Arc<Server>>,
}

impl Route {
    /// Where its rows are.
    pub fn home(&self) -> &Place {
        &self.citus_worker.as_ref().unwrap_or(&self.owner).place
    }
}

impl Map {
    /// Keeps the pools of the `previous` map's servers that have not changed.
    pub fn new(
        catalog: Catalog,
        previous: Option<&Self>,
        coordinator: &Settings,
        options: &ClusterOptions,
    ) -> Self {
        let known = previous.map_or(&[][..], |map| &map.servers);
        let server_at = |place: &Place| match known.iter().find(|it| it.place == *place) {
            Some(server) => Arc::clone(server),
            None => Arc::new(Server::new(place.clone(), coordinator, options)),
        };
        let local = server_at(&Place::coordinator());
        let (mut routes, mut servers) = (BTreeMap::new(), Vec::from([Arc::clone(&local)]));
        // The catalog lists Citus's workers last.
        for (place, shards) in &catalog.holdings {
            let is_local = place.role == Role::Coordinator;
            let server = if is_local { Arc::clone(&local) } else { server_at(place) };
            for &shard in shards {
                if place.role != Role::CitusWorker {
                    let (scope, owner) = (Scope::Schema(shard), Arc::clone(&server));
                    routes.insert(shard, Route { scope, owner, citus_worker: None });
                } else if let Some(route) = routes.get_mut(&shard) {
                    route.citus_worker = Some(Arc::clone(&server));
                }
            }
            servers.extend((!is_local).then_some(server));
        }
        let unsharded = Route { scope: Scope::Unsharded, owner: local, citus_worker: None };
        routes.entry(Shard::ZERO).or_insert(unsharded);
        Self { catalog, routes, servers }
    }

    /// Cuts off those of this map's servers that the `next` has at another address. A failed
    /// server may never answer, while one that merely has no shards left will.
    pub fn abandon_replaced(&self, next: &Self) {
        let address = |place: &Place| (place.host.clone(), place.port, place.dbname.clone());
        for old in &self.servers {
            let successor = next.servers.iter().find(|new| new.place.name == old.place.name);
            if successor.is_some_and(|new| address(&new.place) != address(&old.place)) {
                old.abandon();
            }
        }
    }

    pub fn route(&self, shard: Shard) -> Option<&Route> {
        self.routes.get(&shard)
    }

    /// Shard 0 with no schema counts only while there is no other.
    pub fn routes(&self) -> impl Iterator<Item = (Shard, &Route)> {
        let counts = |route: &Route| route.scope != Scope::Unsharded || self.routes.len() == 1;
        self.routes.iter().filter(move |(_, route)| counts(route)).map(|(it, route)| (*it, route))
    }

    pub fn shards(&self) -> impl Iterator<Item = Shard> {
        self.routes().map(|(shard, _)| shard)
    }

    pub fn any_shard(&self) -> Shard {
        fastrand::choice(Vec::from_iter(self.shards())).unwrap_or(Shard::ZERO)
    }

    /// Whether no shard can be added.
    pub fn is_complete(&self) -> bool {
        self.catalog.shard_count.is_some_and(|count| self.routes.len() == count as usize)
    }

    pub fn layout(&self) -> Layout {
        Layout::ours(self.catalog.epoch_ms)
    }
}
