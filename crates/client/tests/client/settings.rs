//! URLs, passwords, TLS and poolers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use shardid_client::{Cluster, Result, Settings};
use shardid_harness::{
    Server, TestDatabase, free_port, output_of, server_user_command, wait_until,
};

use crate::{refusal, wait};

#[test]
fn a_url_is_read_as_libpq_reads_it_and_never_shown() {
    for (url, address) in [
        (" PostgreSQL://app:s3cret@[::1]:6000/my%20app\n", "::1:6000/my app"),
        ("postgres://app:s3cret@@one:1,two:2/app", "one,two:1,2/app"),
        ("postgres://%2Frun%2Fpg:7/app?password=s3cret", "/run/pg:7/app"),
        ("postgres:///other?host=db&port=7&dbname=app&sslmode=Require", "db:7/app"),
    ] {
        assert_eq!(
            format!("{:?}", Settings::from_url(url).unwrap()),
            format!("Settings({address})")
        );
    }
    for (url, words) in [
        ("host=db password=s3cret", "does not begin with postgres://"),
        ("postgres://app:s3cret/x@db/app", "%2F"),
        ("postgres://app:s3cret?x@db/app", "%3F"),
        ("postgres://app:s3cret@db:99999/app", "port"),
        ("postgres://app:s3cret@db/app?colour=red", "colour"),
        ("postgres://app:s3cret@db/app?sslmode=yes", "verify-full"),
        (
            "postgres://app:s3cret@db/app?sslmode=require&sslrootcert=system",
            "needs sslmode=verify-full",
        ),
        ("postgres://app:s3cret@db/app?sslrootcert=/no/such.crt", "/no/such.crt"),
        ("postgres://app:s3cret@db/app?service=live", "service files"),
    ] {
        let error = refusal(Settings::from_url(url), words);
        assert!(!format!("{error} {error:?}").contains("s3cret"), "{error}");
    }
}

#[test]
fn tls_and_passwords_work_as_in_libpq() {
    let server = Server::start();
    let home = server.home().to_owned();
    let certify = |name: &str, subject: &str, options: &str| {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        let line =
            format!("{request} -keyout {name}.key -out {name}.crt -subj /CN={subject} {options}");
        output_of(server_user_command("openssl").current_dir(&home).args(line.split_whitespace()));
    };
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    certify("ca", "ca", "");
    certify("stranger", "stranger", "");
    certify("server", "server", &format!("{signed} -addext subjectAltName=DNS:db.test"));
    certify("client", "certified", signed);

    let connect = |login: &str, host: &str, parameters: &str| -> Result<bool> {
        let (port, parameters) = (server.port, parameters.replace('~', home.to_str().unwrap()));
        let url =
            format!("postgres://{login}@{host}:{port}/postgres?hostaddr=127.0.0.1&{parameters}");
        let cluster = wait(Cluster::connect(&Settings::from_url(&url)?))?;
        let is_encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        Ok(wait(cluster.shard(0).query_one(is_encrypted, &[]))?.get(0))
    };
    assert!(!connect("postgres", "db.test", "").unwrap());
    refusal(connect("postgres", "db.test", "sslmode=require"), "does not support TLS");

    server
        .connect()
        .run(r"CREATE ROLE app LOGIN PASSWORD 'it''s:a\/secret'; CREATE ROLE certified LOGIN");
    let rules = "host all postgres 127.0.0.1/32 trust\nhostssl all certified 127.0.0.1/32 cert\nhost all app 127.0.0.1/32 scram-sha-256\n";
    fs::write(server.data_directory().join("pg_hba.conf"), rules).unwrap();
    server.configure("ssl = on\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\nssl_ca_file = '../ca.crt'");
    server.connect().run("SELECT pg_reload_conf()");
    wait_until("TLS is on", || connect("postgres", "db.test", "").unwrap());

    assert!(!connect("postgres", "db.test", "sslmode=disable").unwrap());
    assert!(connect("postgres", "other.test", "sslmode=require").unwrap());
    assert!(connect("postgres", "other.test", "sslmode=verify-ca&sslrootcert=~/ca.crt").unwrap());
    assert!(connect("postgres", "db.test", "sslmode=verify-full&sslrootcert=~/ca.crt").unwrap());
    refusal(
        connect("postgres", "other.test", "sslmode=verify-full&sslrootcert=~/ca.crt"),
        "not valid for name",
    );
    for untrusted in ["sslmode=require&sslrootcert=~/stranger.crt", "sslmode=verify-full"] {
        refusal(connect("postgres", "db.test", untrusted), "UnknownIssuer");
    }
    assert!(connect("certified", "db.test", "sslcert=~/client.crt&sslkey=~/client.key").unwrap());
    refusal(connect("certified", "db.test", ""), "requires a valid client certificate");

    assert!(connect(r"app:it's:a\%2Fsecret", "db.test", "channel_binding=require").unwrap());
    refusal(connect("app:wrong", "db.test", ""), "password authentication failed");
    let file = home.join("passwords");
    fs::write(&file, "other.test:*:*:app:wrong\r\ndb.test:*:postgres:app:it's\\:a\\\\/secret\r\n")
        .unwrap();
    refusal(connect("app", "db.test", "passfile=~/passwords"), "password missing");
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    assert!(connect("app", "db.test", "passfile=~/passwords").unwrap());
}

#[test]
fn a_pooler_is_refused() {
    let database = TestDatabase::create();
    for ignored in ["", "options"] {
        let (port, file) = (free_port(), database.home().join("pgbouncer.ini"));
        let ini = format!(
            "[databases]\napp = host=127.0.0.1 port={} dbname={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\nignore_startup_parameters = {ignored}\n",
            database.port, database.name
        );
        fs::write(&file, ini).unwrap();
        let mut command = server_user_command("/usr/sbin/pgbouncer");
        let mut pooler = command.arg(file).stderr(Stdio::null()).spawn().unwrap();
        wait_until("PgBouncer is up", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

        let settings =
            Settings::from_url(&format!("postgres://postgres@127.0.0.1:{port}/app")).unwrap();
        let outcome =
            wait(async { Cluster::connect(&settings).await?.shard(0).query("SELECT", &[]).await });
        pooler.kill().and_then(|()| pooler.wait()).unwrap();
        refusal(outcome, "is a pooler");
    }
}
