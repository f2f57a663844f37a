//! Hearing what a server tells a connection besides results and errors.

use std::sync::{Arc, Mutex};

use crate::{Connection, Database, wait_until};

/// The notices and warnings so far, each with its detail and hint.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<String>>);

impl Notices {
    pub fn text(&self) -> String {
        self.0.lock().expect("no listener panics").clone()
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        wait_until(&format!("a notice says {words:?}"), || self.text().contains(words));
    }
}

impl Database {
    pub fn connect_listening(&self) -> (Connection, Notices) {
        let (mut config, notices) = (self.client_config(), Notices::default());
        let heard = notices.clone();
        config.notice_callback(move |notice| {
            *heard.0.lock().expect("no listener panics") += &format!("{notice}\n");
        });
        (Connection { client: config.connect(postgres::NoTls).expect("the server is up") }, notices)
    }
}
