//! Minting in the process, on a leased node number.

mod generator;
mod lease;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use shardid_core::layout::Layout;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;

use self::generator::Generator;
use self::lease::Lease;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::settings::Settings;

/// How a [`Minter`] leases and mints.
#[derive(Clone, Debug)]
pub struct MinterOptions {
    /// A label for people, shown in `shardid.node_leases`. By default, the process's number.
    pub holder: String,
    /// How long a lease lasts: 5 minutes. It is renewed after a tenth of that, so minting
    /// outlives the database by the other nine.
    pub ttl: Duration,
    /// How far a burst may run ahead of the clock: 1 second.
    pub max_lead: Duration,
    /// How far ahead of the clock an ID given to [`Minter::observe`] may be: 2 seconds.
    pub max_skew: Duration,
}

impl Default for MinterOptions {
    fn default() -> Self {
        Self {
            holder: format!("process {}", std::process::id()),
            ttl: Duration::from_secs(300),
            max_lead: Duration::from_secs(1),
            max_skew: Duration::from_secs(2),
        }
    }
}

/// A hybrid logical clock that mints in its pool's layout. Its IDs only rise, and no other holder
/// of its number has had or will have them, whatever this machine's clock does.
///
/// Threads share it by reference or in an `Arc`. It needs no async runtime: a thread of its own
/// renews the lease. Leasing and releasing block until the database answers, or `connect_timeout`
/// has passed. Dropping it releases.
///
/// ```
/// use shardid_client::{Minter, Settings};
/// # let database = shardid_harness::TestDatabase::create();
/// # database.connect().run("SELECT shardid.create_node_pool('web', 1024, layout => 'hlc')");
/// # let url = &format!("postgres://postgres@127.0.0.1:{}/{}", database.port, database.name);
///
/// // Once: SELECT shardid.create_node_pool('web', 1024, layout => 'hlc');
/// let settings = Settings::from_url(url)?;
/// let (here, there) = (Minter::lease(&settings, "web")?, Minter::lease(&settings, "web")?);
///
/// let question = there.next_id()?;
/// here.observe(question)?;
/// let answer = here.next_id()?;
/// assert!(answer > question);
/// assert_eq!(answer.decode(here.layout()).node, here.node());
/// # Ok::<(), shardid_client::Error>(())
/// ```
#[derive(Debug)]
pub struct Minter {
    generator: Arc<Generator>,
    keeper: Mutex<Option<Keeper>>,
}

/// The thread that renews the lease, and releases it when `stop` is dropped.
#[derive(Debug)]
struct Keeper {
    stop: Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Minter {
    /// Leases a number from a pool that has a layout. In a cluster, `settings` lead to the coordinator.
    pub fn lease(settings: &Settings, pool: &str) -> Result<Self> {
        Self::lease_with(settings, pool, MinterOptions::default())
    }

    /// The same, with other options than the defaults.
    pub fn lease_with(settings: &Settings, pool: &str, options: MinterOptions) -> Result<Self> {
        let (settings, pool) = (settings.clone().primary_only(), pool.to_owned());
        let ((stop, stopped), (grant, granted)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|cause| Error::Settings(cause.to_string()))?;
            let (lease, terms) = runtime.block_on(Lease::take(settings, &pool, &options))?;
            let generator = Arc::new(Generator::new(&terms, &options));
            _ = grant.send(Arc::clone(&generator));
            keep(&runtime, lease, &generator, &stopped, options.ttl / 10)
        });
        match granted.recv() {
            Ok(generator) => Ok(Self { generator, keeper: Some(Keeper { stop, thread }).into() }),
            Err(_) => Err(outcome_of(thread).expect_err("the thread ends early only on an error")),
        }
    }

    /// An ID above all that this minter has minted or observed. Once a burst has used up
    /// `max_lead`, it sleeps for up to one unit of the layout's time.
    #[inline]
    pub fn next_id(&self) -> Result<Id> {
        self.generator.next_id().map(Id)
    }

    /// Takes in an ID of the same layout from elsewhere, so that later ones follow it.
    pub fn observe(&self, id: Id) -> Result<()> {
        self.generator.observe(id.0)
    }

    /// The number that is leased.
    pub fn node(&self) -> i64 {
        self.generator.node
    }

    /// The pool's layout, on the database's epoch if it is `default`.
    pub fn layout(&self) -> &Layout {
        &self.generator.layout
    }

    /// Stops minting, and gives the number back. After an error the lease expires by itself.
    pub fn release(&self) -> Result<()> {
        let mut keeper = self.keeper.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(Keeper { stop, thread }) = keeper.take() else { return Ok(()) };
        drop(stop);
        outcome_of(thread)
    }
}

impl Drop for Minter {
    fn drop(&mut self) {
        _ = self.release();
    }
}

fn outcome_of(thread: JoinHandle<Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn keep(
    runtime: &Runtime,
    lease: Lease,
    generator: &Generator,
    stopped: &Receiver<()>,
    interval: Duration,
) -> Result<()> {
    let is_gone = |error: &Error| error.code() == Some(&SqlState::UNDEFINED_OBJECT);
    let mut pause = interval;
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        pause = match runtime.block_on(lease.renew()) {
            Ok(expiry) => {
                generator.extend(expiry);
                interval
            }
            Err(error) if is_gone(&error) => break,
            Err(_) => interval.min(Duration::from_secs(1)),
        };
    }
    // First, so that no ID is minted after the one that is reported as the last.
    let last_used_ms = generator.close();
    let released = runtime.block_on(lease.release(last_used_ms));
    released.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
}
