use std::process::{Child, Stdio};

use shardid_harness::{
    Connection, Edition, Server, free_port, in_both_editions, server_user_command, wait_until,
};

use crate::{insert, start};

/// PgBouncer in transaction mode, with one server connection for all its clients.
struct Pooler {
    process: Child,
    config: postgres::Config,
}

impl Pooler {
    fn in_front_of(server: &Server) -> Self {
        let (port, file) = (free_port(), server.home().join("pgbouncer.ini"));
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
            server.port,
            server.connect().text("SELECT current_user")
        );
        std::fs::write(&file, settings).unwrap();
        let process = server_user_command("/usr/sbin/pgbouncer")
            .arg(file)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut config = postgres::Config::new();
        config.host("127.0.0.1").port(port).user("postgres").dbname("postgres");
        let pooler = Self { process, config };
        wait_until("PgBouncer is up", || pooler.config.connect(postgres::NoTls).is_ok());
        pooler
    }

    fn connect(&self) -> Connection {
        Connection { client: self.config.connect(postgres::NoTls).unwrap() }
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

in_both_editions!(a_search_path_left_by_another_client_does_not_change_the_shard);
fn a_search_path_left_by_another_client_does_not_change_the_shard(edition: Edition) {
    let server = start(Server::builder().edition(edition));
    server.connect().run("SELECT shardid.create_shard(7)");
    let pooler = Pooler::in_front_of(&server);
    let (mut careless, mut inserter) = (pooler.connect(), pooler.connect());
    for path in ["shard_0007", "\"\""] {
        careless.run(&format!(
            "SELECT set_config('search_path', '{path}', false); SET shardid.default_shard = 7"
        ));
        assert_eq!(inserter.text("SHOW search_path"), path, "the two share a connection");
        assert_eq!(inserter.text(&format!("{} RETURNING public.id_shard(id)", insert(1))), "5");
    }
}
