//! A coordinator and its data servers.

use std::thread;

use crate::{Builder, Connection, Server};

/// The names under which `Cluster::add` registers the data servers.
pub const SERVER_NAMES: [&str; 3] = ["a", "b", "c"];

pub struct Cluster {
    pub coordinator: Server,
    pub data: Vec<Server>,
}

impl Cluster {
    /// Settings under which shards can move, and replication workers start without delay.
    pub fn builder(base: Builder) -> Builder {
        base.set("wal_level = logical").set("wal_retrieve_retry_interval = 50ms")
    }

    /// Starts a coordinator, and data servers that it knows as `a`, `b` and `c`.
    pub fn start(data_servers: usize) -> Self {
        let cluster = Self::unjoined(&Self::builder(Server::builder()), data_servers);
        (0..data_servers).for_each(|index| cluster.add(index));
        cluster
    }

    /// Starts servers that do not know each other yet.
    pub fn unjoined(builder: &Builder, data_servers: usize) -> Self {
        let mut data: Vec<Server> = thread::scope(|scope| {
            let starting: Vec<_> =
                (0..=data_servers).map(|_| scope.spawn(|| builder.clone().start())).collect();
            starting.into_iter().map(|server| server.join().expect("the server starts")).collect()
        });
        Self { coordinator: data.remove(0), data }
    }

    pub fn add(&self, index: usize) {
        let (name, port) = (SERVER_NAMES[index], self.data[index].port);
        self.connect().run(&format!("SELECT shardid.add_server('{name}', '127.0.0.1', {port})"));
    }

    pub fn connect(&self) -> Connection {
        self.coordinator.connect()
    }

    /// A server by its name in the map.
    pub fn server(&self, name: &str) -> &Server {
        SERVER_NAMES
            .iter()
            .position(|it| *it == name)
            .map_or(&self.coordinator, |index| &self.data[index])
    }

    pub fn server_mut(&mut self, name: &str) -> &mut Server {
        match SERVER_NAMES.iter().position(|it| *it == name) {
            Some(index) => &mut self.data[index],
            None => &mut self.coordinator,
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        [&self.coordinator].into_iter().chain(&self.data)
    }
}
