//! Refusing to mint on a doubtful clock: `on_clock_behind` and `max_clock_error`.

use std::cell::Cell;
use std::time::{Duration, Instant};

use shardid_pg::BackendLocal;
use shardid_pg::error::{Error, WRONG_STATE};

use crate::pg::clock;
use crate::pg::optional_duration::MAX_CLOCK_ERROR;
use crate::settings::{self, OnClockBehind};

const ASK_KERNEL_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
struct KernelAnswer {
    asked: Instant,
    error_micros: Option<i64>,
}

static LAST_ANSWER: BackendLocal<Cell<Option<KernelAnswer>>> = BackendLocal::new(Cell::new(None));

/// The lead beyond which minting is refused, if there is one.
#[inline]
pub fn lead_limit_ms() -> Option<i64> {
    (settings::on_clock_behind() == OnClockBehind::Error).then(settings::explainable_lead_ms)
}

pub fn require_small_lead(lead_ms: i64, generator: &str) {
    let limit_ms = settings::explainable_lead_ms();
    if lead_ms > limit_ms {
        Error::new(WRONG_STATE, format!("the clock is {lead_ms} ms behind {generator}"))
            .detail(format!("shardid.on_clock_behind is error, and max_lead plus max_skew allow {limit_ms} ms."))
            .hint("Correct the clock, wait for it to catch up, or SET shardid.on_clock_behind = continue; if it is right, see shardid.doctor().")
            .raise();
    }
}

#[inline]
pub fn require_accurate_clock() {
    if let Some(limit_ms) = MAX_CLOCK_ERROR.ms() {
        require_error_within(limit_ms);
    }
}

#[inline(never)]
fn require_error_within(limit_ms: i64) {
    let problem = match kernel_error_micros() {
        Some(micros) if micros <= limit_ms * 1000 => return,
        Some(micros) => {
            format!("the clock may be wrong by {} ms", micros.unsigned_abs().div_ceil(1000))
        }
        None => "the clock is not synchronised".into(),
    };
    Error::new(WRONG_STATE, problem)
        .detail(format!("shardid.max_clock_error allows {limit_ms} ms."))
        .hint("Check the time service, such as chrony, or SET shardid.max_clock_error = off;")
        .raise()
}

fn kernel_error_micros() -> Option<i64> {
    let recent = LAST_ANSWER.get().filter(|answer| answer.asked.elapsed() < ASK_KERNEL_EVERY);
    let answer = recent.unwrap_or_else(|| KernelAnswer {
        asked: Instant::now(),
        error_micros: clock::kernel_error_micros(),
    });
    LAST_ANSWER.set(Some(answer));
    answer.error_micros
}
