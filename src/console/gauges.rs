//! Follows the daemon, and leaves its latest figures where the console can read them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::lock;
use crate::config::Config;
use crate::daemon::{Daemon, Event, Settings, Status};
use crate::line::{Budget, Ledger};
use crate::name::Name;

const PUBLISH_EVERY: Duration = Duration::from_millis(200);
/// The stretch that rates and recent latency are over.
const WINDOW_S: usize = 60;
/// A reading older than this means that the supervisor hangs.
const STALE_AFTER: Duration = Duration::from_secs(3);
const LATENCY_BUCKETS_S: [f64; 14] =
    [0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0, 2.5];

#[derive(Clone)]
pub(super) struct Reading {
    taken_at: Instant,
    pub(super) config: Arc<Config>,
    /// `None` until the networks have loaded.
    pub(super) settings: Option<Settings>,
    pub(super) status: Status,
    pub(super) recent: Recent,
    /// Fruit since the start, by grade (or class, if it was not judged) and by exit.
    pub(super) sorted: BTreeMap<(Name, Option<Name>), u64>,
    pub(super) latency: Latency,
}

/// Of every frame since the start. Plain numbers, where a shared histogram would need a lock.
#[derive(Clone)]
pub(super) struct Latency {
    pub(super) sum_s: f64,
    pub(super) frames: u64,
    /// Each upper bound in seconds, and the frames between it and the one before.
    pub(super) buckets: [(f64, u64); LATENCY_BUCKETS_S.len()],
}

impl Latency {
    fn add(&mut self, took_s: f64) {
        self.sum_s += took_s;
        self.frames += 1;
        if let Some((_, frames)) = self.buckets.iter_mut().find(|(bound_s, _)| took_s <= *bound_s) {
            *frames += 1;
        }
    }
}

impl Reading {
    pub(super) fn is_stale(&self) -> bool {
        self.taken_at.elapsed() > STALE_AFTER
    }

    /// The longest that a verdict may take, at the belt's present speed.
    pub(super) fn allowed_ms(&self) -> f64 {
        let travel_ms = Budget::new(&self.config).travel_ms(self.status.belt_speed_mm_s.max(1.0));
        self.config.budget.limit_ms.min(travel_ms).max(0.0)
    }
}

/// The last minute.
#[derive(Clone, Default, Serialize)]
pub(super) struct Recent {
    belt: Rates,
    lanes: Vec<Rates>,
    frames_per_s: f64,
    p50_ms: Option<f32>,
    p99_ms: Option<f32>,
    /// Of each second, oldest first.
    slowest_ms: Vec<Option<f32>>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Rates {
    fruit_per_min: f64,
    rejected_share: Option<f64>,
}

impl Rates {
    fn between(old: &Ledger, new: &Ledger, span_s: f64) -> Self {
        let (fruit, rejected) = (new.fruit.saturating_sub(old.fruit), new.rejected.saturating_sub(old.rejected));
        let rejected_share = (fruit > 0).then(|| rejected as f64 / fruit as f64);
        Self { fruit_per_min: fruit as f64 * 60.0 / span_s, rejected_share }
    }
}

/// The counts at the start of a second, and the frames that were judged in it.
struct Second {
    began_at: Instant,
    belt: Ledger,
    lanes: Vec<Ledger>,
    latencies_ms: Vec<f32>,
}

pub(super) struct Gauges(Arc<Mutex<Arc<Reading>>>);

impl Gauges {
    pub(super) fn attach(daemon: &mut Daemon, config: &Config) -> Self {
        let reading = Reading {
            taken_at: Instant::now(),
            config: Arc::new(config.clone()),
            settings: None,
            status: daemon.handle().status(),
            recent: Recent::default(),
            sorted: BTreeMap::new(),
            latency: Latency { sum_s: 0.0, frames: 0, buckets: LATENCY_BUCKETS_S.map(|bound_s| (bound_s, 0)) },
        };
        let published = Arc::new(Mutex::new(Arc::new(reading.clone())));
        let (sender, latencies) = sync_channel(1024);
        daemon.watch(move |look| _ = sender.try_send(look.exposed_at.elapsed()));
        let mut follower = Follower { reading, published: published.clone(), latencies, seconds: VecDeque::new() };
        daemon.listen(move |event| follower.hear(event));
        Self(published)
    }

    pub(super) fn read(&self) -> Arc<Reading> {
        lock(&self.0).clone()
    }
}

/// On the supervisor's thread.
struct Follower {
    reading: Reading,
    published: Arc<Mutex<Arc<Reading>>>,
    latencies: Receiver<Duration>,
    seconds: VecDeque<Second>,
}

impl Follower {
    fn hear(&mut self, event: &Event) {
        match event {
            Event::Fruit(fruit) => {
                *self.reading.sorted.entry((fruit.grade.unwrap_or(fruit.class), fruit.exit)).or_default() += 1;
            }
            Event::Settings(settings) => {
                self.reading.config = settings.config.clone();
                self.reading.settings = Some((*settings).clone());
                self.publish();
            }
            Event::Status(status) if self.reading.taken_at.elapsed() >= PUBLISH_EVERY => {
                self.measure(status, Instant::now());
                self.publish();
            }
            _ => {}
        }
    }

    fn measure(&mut self, status: &Status, now: Instant) {
        if self.seconds.back().is_none_or(|last| now - last.began_at >= Duration::from_secs(1)) {
            self.reading.recent = self.recent(status, now);
            if self.seconds.len() == WINDOW_S {
                self.seconds.pop_front();
            }
            let (belt, lanes) = (status.ledger, status.lanes.clone());
            self.seconds.push_back(Second { began_at: now, belt, lanes, latencies_ms: Vec::new() });
        }
        let second = self.seconds.back_mut().expect("one has begun");
        for latency in self.latencies.try_iter() {
            self.reading.latency.add(latency.as_secs_f64());
            second.latencies_ms.push(latency.as_secs_f32() * 1000.0);
        }
        (self.reading.status, self.reading.taken_at) = (status.clone(), now);
    }

    fn recent(&self, status: &Status, now: Instant) -> Recent {
        let Some(first) = self.seconds.front() else { return Recent::default() };
        let span_s = (now - first.began_at).as_secs_f64();
        let mut all_ms: Vec<_> = self.seconds.iter().flat_map(|second| &second.latencies_ms).copied().collect();
        let frames = all_ms.len();
        let mut percentile = |percent: usize| {
            (frames > 0).then(|| *all_ms.select_nth_unstable_by(frames * percent / 100, f32::total_cmp).1)
        };
        let lane = |(index, new)| Rates::between(&first.lanes.get(index).copied().unwrap_or_default(), new, span_s);
        Recent {
            belt: Rates::between(&first.belt, &status.ledger, span_s),
            lanes: status.lanes.iter().enumerate().map(lane).collect(),
            frames_per_s: frames as f64 / span_s,
            p50_ms: percentile(50),
            p99_ms: percentile(99),
            slowest_ms: self
                .seconds
                .iter()
                .map(|second| second.latencies_ms.iter().copied().reduce(f32::max))
                .collect(),
        }
    }

    /// If a reader is in the way, the next status brings it.
    fn publish(&self) {
        if let Ok(mut published) = self.published.try_lock() {
            *published = Arc::new(self.reading.clone());
        }
    }
}
