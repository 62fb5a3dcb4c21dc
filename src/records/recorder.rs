//! Turns what the supervisor tells into records. It runs on that thread, so it never touches the disk.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::batch::{self, Batch, Kind, Row, Setup, Turn};
use super::crops::Chooser;
use super::{Core, lock, now_ms};
use crate::daemon::{Concern, Event, State, Status};
use crate::line::Ledger;

/// A write that takes longer is a concern.
const STALL: Duration = Duration::from_secs(5);
/// A concern that comes back within this time is the same one, so one that flaps leaves one record.
const CLEAR_FOR: Duration = Duration::from_secs(10);
/// A cause often holds a figure, and its changes are recorded no more often than this.
const RESTATE_AFTER: Duration = Duration::from_secs(600);

pub(super) struct Recorder {
    chooser: Chooser,
    pub counts: Counts,
    pub troubles: Troubles,
    concern: Option<String>,
}

impl Recorder {
    pub(super) fn new(chooser: Chooser) -> Self {
        Self { chooser, counts: Counts::default(), troubles: Troubles::default(), concern: None }
    }

    pub(super) fn hear(&mut self, event: &Event, core: &Core) {
        match event {
            Event::Fruit(record) => {
                let row = Row {
                    kind: Kind::of(record),
                    at_ms: now_ms() - record.crossed_at.elapsed().as_millis() as i64,
                    score: record.score,
                    views: record.views,
                    diameter_mm: record.diameter_mm,
                    specimen: self.chooser.choose(record, Instant::now()),
                };
                self.counts.fruit(row.kind.fate);
                lock(&core.inbox).batch.add_fruit(row);
            }
            Event::Status(status) => {
                let mut inbox = lock(&core.inbox);
                self.counts.status(status, &mut inbox.batch);
                self.troubles.status(&status.concerns, Instant::now(), &mut inbox.batch);
                drop(inbox);
                self.report(core);
            }
            Event::Settings(settings) => {
                self.chooser.configure(settings);
                let mut inbox = lock(&core.inbox);
                inbox.config = settings.config.records.clone();
                inbox.batch.turn(Turn::Settings(Setup::now(settings)));
            }
        }
    }

    fn report(&mut self, core: &Core) {
        // The console reads it at low priority.
        let Ok(progress) = core.progress.try_lock() else { return };
        let stall = progress.busy_since.filter(|since| since.elapsed() > STALL).map(|_| {
            format!("the disk of {} does not answer, so records wait in memory: check it", core.folder.path.display())
        });
        let concern = stall.or_else(|| progress.failure.clone()).or_else(|| progress.recent_damage());
        drop(progress);
        if concern != self.concern {
            core.daemon.report("records", concern.clone().map(|cause| (State::Degraded, cause)));
            self.concern = concern;
        }
    }
}

/// Keeps the records level with the daemon's own counters.
#[derive(Default)]
pub(super) struct Counts {
    /// By fate.
    heard: BTreeMap<&'static str, u64>,
    /// The daemon's, at the first status since the last fruit; and how many statuses that makes.
    quiet: (Ledger, u32),
    latest: Ledger,
    cycles: BTreeMap<u8, u64>,
}

impl Counts {
    pub(super) fn fruit(&mut self, fate: &'static str) {
        *self.heard.entry(fate).or_default() += 1;
        self.quiet.1 = 0;
    }

    fn status(&mut self, status: &Status, batch: &mut Batch) {
        self.ledger(status.ledger, batch);
        for (&output, &cycles) in &status.board.cycles {
            let before = self.cycles.insert(output, cycles).unwrap_or(0);
            if cycles > before {
                batch.add_cycles(output, (cycles - before) as i64);
            }
        }
    }

    /// The line drops its word of a fruit rather than wait, but still counts it. Only a pause in the fruit tells
    /// word that was dropped from word that is on its way.
    pub(super) fn ledger(&mut self, ledger: Ledger, batch: &mut Batch) {
        self.latest = ledger;
        self.quiet = (if self.quiet.1 == 0 { ledger } else { self.quiet.0 }, self.quiet.1 + 1);
        if self.quiet.1 == 4 {
            self.level(self.quiet.0, batch);
            self.quiet.1 = 0;
        }
    }

    pub(super) fn finish(&mut self, batch: &mut Batch) {
        self.level(self.latest, batch);
    }

    fn level(&mut self, ledger: Ledger, batch: &mut Batch) {
        for (fate, counted) in [("passed", ledger.passed), ("rejected", ledger.rejected), ("missed", ledger.missed)] {
            let heard = self.heard.entry(fate).or_default();
            if counted > *heard {
                batch.count(Kind { fate, ..Kind::default() }, (counted - *heard) as i64);
                *heard = counted;
            }
        }
    }
}

struct Trouble {
    concern: Concern,
    recorded_at: Instant,
    seen_at: Instant,
}

/// Records when each part's fault or alarm begins and ends.
#[derive(Default)]
pub(super) struct Troubles(BTreeMap<&'static str, Trouble>);

impl Troubles {
    pub(super) fn status(&mut self, concerns: &[Concern], now: Instant, batch: &mut Batch) {
        for concern in concerns.iter().filter(|concern| concern.state != State::Starting) {
            let is_news = self.0.get_mut(concern.part).is_none_or(|known| {
                known.seen_at = now;
                concern.state > known.concern.state
                    || *concern != known.concern && now - known.recorded_at > RESTATE_AFTER
            });
            if is_news {
                batch.add_event(batch::Event::now(concern.part, concern.state, &concern.cause));
                self.0.insert(concern.part, Trouble { concern: concern.clone(), recorded_at: now, seen_at: now });
            }
        }
        self.clear(now, CLEAR_FOR, batch);
    }

    /// Ends those that have been gone for so long.
    fn clear(&mut self, now: Instant, gone_for: Duration, batch: &mut Batch) {
        for (part, trouble) in self.0.extract_if(.., |_, trouble| now - trouble.seen_at > gone_for) {
            let at_ms = now_ms() - (now - trouble.seen_at).as_millis() as i64;
            batch.add_event(batch::Event { at_ms, ..batch::Event::now(part, "cleared", "") });
        }
    }

    /// At the end of a lot. Those that go on are recorded again, in the next.
    pub(super) fn restart(&mut self, batch: &mut Batch) {
        self.clear(Instant::now(), Duration::from_millis(500), batch);
        self.0.clear();
    }
}
