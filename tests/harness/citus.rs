//! A Citus coordinator and its workers.

use std::path::Path;
use std::process::Command;

use crate::{Builder, Cluster, Connection, Server, output_of};

pub struct Citus {
    pub coordinator: Server,
    pub workers: Vec<Server>,
}

impl Citus {
    /// Whether the PostgreSQL under test has it.
    pub fn is_installed() -> bool {
        let pg_config =
            Path::new(&std::env::var_os("SHARDID_BINDIR").unwrap_or_default()).join("pg_config");
        let share = output_of(Command::new(pg_config).arg("--sharedir"));
        Path::new(share.trim()).join("extension/citus.control").exists()
    }

    pub fn builder(base: Builder) -> Builder {
        Cluster::builder(base).set(
            "shared_preload_libraries = citus
             citus.local_hostname = '127.0.0.1'
             citus.node_conninfo = 'sslmode=disable'
             citus.enable_statistics_collection = off
             citus.shard_count = 6",
        )
    }

    /// A cluster that has Citus first, and then shardid.
    pub fn start(workers: usize) -> Self {
        let cluster = Self::unjoined(&Self::builder(Server::builder()), workers);
        cluster.join();
        cluster.connect().run("CREATE EXTENSION shardid");
        cluster
    }

    /// Servers that do not know each other. Only the workers have an extension, Citus.
    pub fn unjoined(builder: &Builder, workers: usize) -> Self {
        let mut servers: Vec<Server> = std::thread::scope(|scope| {
            let starting: Vec<_> =
                (0..=workers).map(|_| scope.spawn(|| builder.clone().start_bare())).collect();
            starting.into_iter().map(|server| server.join().expect("the server starts")).collect()
        });
        let cluster = Self { coordinator: servers.remove(0), workers: servers };
        cluster.workers.iter().for_each(|worker| worker.connect().run("CREATE EXTENSION citus"));
        cluster
    }

    /// Creates Citus on the coordinator, and adds every worker.
    pub fn join(&self) {
        self.register_coordinator();
        self.workers.iter().for_each(|worker| self.add(worker));
    }

    pub fn register_coordinator(&self) {
        let mut db = self.connect();
        db.run("CREATE EXTENSION citus");
        db.run(&format!(
            "SELECT citus_set_coordinator_host('127.0.0.1', {})",
            self.coordinator.port
        ));
    }

    pub fn add(&self, worker: &Server) {
        self.connect().run(&format!("SELECT citus_add_node('127.0.0.1', {})", worker.port));
    }

    pub fn connect(&self) -> Connection {
        self.coordinator.connect()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Server> {
        [&self.coordinator].into_iter().chain(&self.workers)
    }
}
