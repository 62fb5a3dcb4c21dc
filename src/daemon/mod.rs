//! The four sorting threads, and the supervisor that starts, watches, reconfigures and stops them.

mod actuator;
mod camera;
mod journal;
mod line;
mod newest;
mod status;
mod supervisor;
mod vision;

pub use status::{Concern, FrameCounts, Stages, State, Status, Timing};
pub use vision::{open_warm, typical_fruit};

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;

use crate::camera::Camera;
use crate::config::{CameraConfig, Config};
use crate::line::{Ledger, Record, USUAL_FRUIT};
use crate::vision::Vision;
use actuator::ToActuator;
use status::{Condition, Seeing};

/// The longest that a thread sleeps without looking up.
const POLL: Duration = Duration::from_millis(50);
const QUEUE: usize = 4 * USUAL_FRUIT;

/// Called again whenever the camera breaks or its settings change.
pub type OpenCamera = Box<dyn FnMut(&CameraConfig) -> Result<Box<dyn Camera>> + Send>;

/// The line and actuator threads only ever try their locks, so no reader can hold them up.
struct Shared {
    stopping: AtomicBool,
    actuator: SyncSender<ToActuator>,
    seeing: Mutex<Seeing>,
    board: Mutex<Condition>,
    ledger: Mutex<Ledger>,
}

impl Shared {
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Acquire)
    }

    fn stop(&self) {
        self.stopping.store(true, Ordering::Release);
        drop(self.actuator.try_send(ToActuator::Wake));
    }

    fn status(&self) -> Status {
        let (board, ledger) = (lock(&self.board).clone(), *lock(&self.ledger));
        lock(&self.seeing).status(board, ledger)
    }
}

/// What these locks guard stays readable after a panic, and the daemon is stopping by then.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets the calling thread run ahead of inference, where the system allows it. Without that, times are less exact.
pub(crate) fn make_urgent() {
    let _ = rustix::process::setpriority_process(None, -15);
}

/// What the supervisor is told.
enum Notice {
    Fruit(Record),
    Reload(Arc<Config>),
    Loaded(Arc<Config>, Result<Box<Vision>>),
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
    pub fn reload(&self, config: Config) {
        drop(self.notices.send(Notice::Reload(Arc::new(config))));
    }

    pub fn status(&self) -> Status {
        self.shared.status()
    }
}

pub struct Daemon {
    config: Arc<Config>,
    handle: Handle,
    notices: Receiver<Notice>,
    pulses: Receiver<ToActuator>,
}

impl Daemon {
    pub fn new(config: Config) -> Self {
        let (actuator, pulses) = sync_channel(QUEUE);
        let (notifier, notices) = sync_channel(QUEUE);
        let shared = Arc::new(Shared {
            stopping: AtomicBool::new(false),
            actuator,
            seeing: Mutex::new(Seeing::new()),
            board: Mutex::new(None),
            ledger: Mutex::default(),
        });
        Self { config: Arc::new(config), handle: Handle { shared, notices: notifier }, notices, pulses }
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Sorts until it is stopped, or the camera ends and the last fruit has passed its nozzle. However it
    /// ends, the outputs are off. `counted` is called on this thread, and may be slow.
    pub fn run(self, open_camera: OpenCamera, counted: impl FnMut(Record)) -> Result<Status> {
        supervisor::run(self, open_camera, counted)
    }
}
