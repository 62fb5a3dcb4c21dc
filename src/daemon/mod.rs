//! The four sorting threads, and the supervisor that starts, watches, reconfigures and stops them.

mod actuator;
mod camera;
mod journal;
mod line;
mod liveness;
mod newest;
mod seeing;
mod status;
mod supervisor;
mod taps;
mod vision;

pub use actuator::BoardStatus;
pub use status::{Concern, Condition, FrameCounts, Stages, State, Status, Timing};
pub use taps::{Event, Listener, Look, Seen, Settings, Watcher};
pub use vision::{open_warm, typical_fruit};

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use thread_priority::{RealtimeThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

use crate::camera::Camera;
use crate::config::{Backend, CameraConfig, Config};
use crate::line::{Record, USUAL_FRUIT};
use crate::sync::lock;
use crate::vision::Vision;
use actuator::{BoardShare, ToActuator};
use line::LineShare;
use liveness::Beats;
use seeing::Seeing;

/// The longest that a thread sleeps without looking up.
const POLL: Duration = Duration::from_millis(50);
const QUEUE: usize = 4 * USUAL_FRUIT;

/// For the threads that time pulses, and do little else: they interrupt any ordinary thread, where that is allowed.
pub(crate) fn make_real_time() {
    make_urgent();
    let policy = ThreadSchedulePolicy::Realtime(RealtimeThreadSchedulePolicy::Fifo);
    // As in the unit's LimitRTPRIO, and below the kernel's interrupt threads.
    let priority = ThreadPriority::Crossplatform(20_u8.try_into().expect("it is under 100"));
    let _ = thread_priority::set_thread_priority_and_policy(thread_priority::thread_native_id(), priority, policy);
}

/// The concern of a daemon that could not start on its file.
pub fn on_last_good(cause: impl std::fmt::Display) -> Condition {
    Some((
        State::Degraded,
        format!("sorting on the last good settings until the file is mended and reloaded: {cause:#}"),
    ))
}

/// Called again whenever the camera breaks or its settings change.
pub type OpenCamera = Box<dyn FnMut(&CameraConfig) -> Result<Box<dyn Camera>> + Send>;

/// The line and actuator threads only ever try their locks, so no reader can hold them up.
struct Shared {
    stopping: AtomicBool,
    is_loading: AtomicBool,
    actuator: SyncSender<ToActuator>,
    seeing: Mutex<Seeing>,
    board: BoardShare,
    line: LineShare,
    frames: Mutex<FrameCounts>,
    backend: Mutex<Option<Backend>>,
    /// By part, from the threads that may wait for a lock.
    conditions: Mutex<BTreeMap<&'static str, (State, String)>>,
    settings: Mutex<Option<Settings>>,
    beats: Beats,
}

impl Shared {
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Acquire)
    }

    fn stop(&self) {
        self.stopping.store(true, Ordering::Release);
        drop(self.actuator.try_send(ToActuator::Wake));
    }

    /// Whether fruit is really being sorted. It takes no lock.
    fn is_healthy(&self) -> bool {
        self.beats.health.age().is_some_and(|age| age < 6 * POLL)
    }

    fn report(&self, part: &'static str, condition: Condition) {
        let mut conditions = lock(&self.conditions);
        match condition {
            Some(condition) => conditions.insert(part, condition),
            None => conditions.remove(part),
        };
    }

    fn is_concerned(&self, part: &str) -> bool {
        lock(&self.conditions).contains_key(part)
    }
}

/// Lets the calling thread run ahead of inference, where the system allows it. Without that, times are less exact.
pub(crate) fn make_urgent() {
    let _ = rustix::process::setpriority_process(None, -15);
}

/// What the supervisor is told.
enum Notice {
    Fruit(Record),
    Reload(Request),
    Loaded(Request, Result<Box<Vision>>),
}

/// Settings to sort by, and who waits to hear whether they are in use.
struct Request {
    config: Arc<Config>,
    reply: Option<Sender<Result<()>>>,
}

/// Reaches a daemon from another thread.
#[derive(Clone)]
pub struct Handle {
    shared: Arc<Shared>,
    notices: SyncSender<Notice>,
}

impl Handle {
    /// Switches every output off at once, and ends [`Daemon::run`]. It never blocks.
    pub fn stop(&self) {
        self.shared.stop();
    }

    /// Changes all of the settings, or none if the new networks do not load. No tracked fruit is lost.
    /// It returns once they are in use or refused, so a listener must not call it.
    pub fn reload(&self, config: Config) -> Result<()> {
        let (reply, outcome) = channel();
        drop(self.notices.send(Notice::Reload(Request { config: Arc::new(config), reply: Some(reply) })));
        outcome.recv().ok().context("the daemon is stopping")?
    }

    /// Whether networks are being loaded, which takes minutes when engines must be built.
    pub fn is_loading(&self) -> bool {
        self.shared.is_loading.load(Ordering::Relaxed)
    }

    /// Whether each sorting thread that is running has gone round its loop within this time. It takes no lock.
    pub fn is_alive(&self, within: Duration) -> bool {
        self.shared.beats.threads().iter().all(|(_, beat)| beat.age().is_none_or(|age| age < within))
    }

    pub fn is_stopping(&self) -> bool {
        self.shared.is_stopping()
    }

    pub fn status(&self) -> Status {
        Status::of(&self.shared)
    }

    /// `None` until the first networks have loaded.
    pub fn settings(&self) -> Option<Settings> {
        lock(&self.shared.settings).clone()
    }

    /// Sets or clears a concern of a part outside the daemon.
    pub fn report(&self, part: &'static str, condition: Condition) {
        self.shared.report(part, condition);
    }
}

pub struct Daemon {
    config: Arc<Config>,
    fallback: Option<Config>,
    handle: Handle,
    notices: Receiver<Notice>,
    pulses: Receiver<ToActuator>,
    watchers: Vec<Watcher>,
    listeners: Vec<Listener>,
}

impl Daemon {
    pub fn new(config: Config) -> Self {
        let (actuator, pulses) = sync_channel(QUEUE);
        let (notifier, notices) = sync_channel(QUEUE);
        let shared = Arc::new(Shared {
            stopping: AtomicBool::new(false),
            is_loading: AtomicBool::new(false),
            actuator,
            seeing: Mutex::default(),
            board: BoardShare::default(),
            line: LineShare::default(),
            frames: Mutex::default(),
            backend: Mutex::default(),
            conditions: Mutex::new([("engine", (State::Starting, "loading the networks".into()))].into()),
            settings: Mutex::default(),
            beats: Beats::default(),
        });
        let handle = Handle { shared, notices: notifier };
        Self {
            config: Arc::new(config),
            fallback: None,
            handle,
            notices,
            pulses,
            watchers: Vec::new(),
            listeners: Vec::new(),
        }
    }

    /// Settings to start on, as degraded, if the networks of the first ones do not load.
    pub fn fall_back_on(&mut self, config: Config) {
        self.fallback = Some(config);
    }

    pub fn watch(&mut self, watcher: impl FnMut(&Look) + Send + 'static) {
        self.watchers.push(Box::new(watcher));
    }

    pub fn listen(&mut self, listener: impl FnMut(&Event) + Send + 'static) {
        self.listeners.push(Box::new(listener));
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Sorts until it is stopped, or the camera ends and the last fruit has passed its nozzle. However it
    /// ends, the outputs are off.
    pub fn run(self, open_camera: OpenCamera) -> Result<Status> {
        supervisor::run(self, open_camera)
    }
}
