//! Starts the threads, applies reloads, logs, and ends it all in bounded time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Sender, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use log::{debug, error, info};

use super::actuator::{self, ToActuator};
use super::camera::CameraThread;
use super::journal::{self, Journal};
use super::line::{self, ToLine};
use super::newest::Newest;
use super::vision::{Change, VisionThread, open_warm};
use super::{
    Daemon, Event, Handle, Listener, Notice, OpenCamera, POLL, QUEUE, Request, Settings, Shared, State, Status,
    Watcher, lock, make_real_time, make_urgent, on_last_good,
};
use crate::camera::Capture;
use crate::config::{CameraConfig, ClassifierConfig, Config};
use crate::engine::SelfTestFailed;
use crate::vision::Vision;

/// How long the actuator gets to end, and then the other threads together.
const TIME_TO_END: Duration = Duration::from_secs(2);

pub(super) fn run(daemon: Daemon, open_camera: OpenCamera) -> Result<Status> {
    let Daemon { config, fallback, handle, notices, pulses, watchers, listeners } = daemon;
    let (to_line, reports) = sync_channel(QUEUE);
    let (its_config, its_line) = (config.clone(), to_line.clone());
    let actuator = Worker::spawn("actuator", &handle, move |handle| {
        make_real_time();
        actuator::run(&handle.shared, its_config, &pulses, &its_line)
    })?;
    let mut supervisor = Supervisor {
        config: config.clone(),
        handle: handle.clone(),
        to_line,
        actuator: Some(actuator),
        open_camera: Some(open_camera),
        changes: None,
        fallback,
        waiting: VecDeque::new(),
        workers: Vec::new(),
        watchers,
        listeners,
    };
    let line = Worker::spawn("line", &handle, move |handle| {
        make_real_time();
        line::run(&handle.shared, &config, &reports, &handle.notices);
        Ok(())
    })?;

    let mut journal = Journal::new(Instant::now());
    let mut journal_due = Instant::now();
    let mut outcome = supervisor.load(Request { config: supervisor.config.clone(), reply: None });
    while outcome.is_ok() && !handle.shared.is_stopping() && !supervisor.has_fired_its_last() {
        if Instant::now() >= journal_due {
            let status = handle.status();
            if status.is_healthy() {
                handle.shared.beats.health.beat();
            }
            journal.update(&status, Instant::now());
            supervisor.tell(&Event::Status(&status));
            journal_due = Instant::now() + POLL;
        }
        match notices.recv_timeout(POLL) {
            Ok(Notice::Fruit(record)) => {
                debug!("{record:?}");
                supervisor.tell(&Event::Fruit(&record));
            }
            Ok(Notice::Reload(request)) => outcome = supervisor.reload(request),
            Ok(Notice::Loaded(request, vision)) => outcome = supervisor.loaded(request, vision),
            Err(_) => {}
        }
    }

    let switched_off = supervisor.switch_off();
    let deadline = Instant::now() + TIME_TO_END;
    outcome = outcome.and(line.join(deadline));
    for worker in supervisor.workers.drain(..) {
        outcome = outcome.and(worker.join(deadline));
    }
    for notice in notices.try_iter() {
        if let Notice::Fruit(record) = notice {
            supervisor.tell(&Event::Fruit(&record));
        }
    }
    let status = handle.status();
    journal.update(&status, Instant::now());
    supervisor.tell(&Event::Status(&status));
    if supervisor.open_camera.is_none() {
        journal::totals(&status);
    }
    if let (Err(_), Err(cause)) = (&switched_off, &outcome) {
        error!("{cause:#}");
    }
    switched_off.and(outcome).map(|()| status)
}

struct Supervisor {
    config: Arc<Config>,
    handle: Handle,
    to_line: SyncSender<ToLine>,
    actuator: Option<Worker>,
    /// Until the first networks have loaded. The camera starts only then, so that no recording is wasted.
    open_camera: Option<OpenCamera>,
    changes: Option<(Sender<CameraConfig>, Sender<Change>)>,
    fallback: Option<Config>,
    /// Reloads that came while networks were loading.
    waiting: VecDeque<Request>,
    workers: Vec<Worker>,
    watchers: Vec<Watcher>,
    listeners: Vec<Listener>,
}

impl Supervisor {
    fn tell(&mut self, event: &Event) {
        self.listeners.iter_mut().for_each(|listener| listener(event));
    }

    fn has_fired_its_last(&self) -> bool {
        self.actuator.as_ref().is_none_or(|actuator| actuator.thread.is_finished())
    }

    /// Stops every thread, and waits for the actuator to have switched its outputs off.
    fn switch_off(&mut self) -> Result<()> {
        self.handle.stop();
        self.changes = None;
        let outcome = self.actuator.take().map_or(Ok(()), |actuator| actuator.join(Instant::now() + TIME_TO_END));
        drop(self.to_line.try_send(ToLine::Stop));
        outcome
    }

    /// Loads networks on a thread of their own, as it can take minutes.
    fn load(&mut self, request: Request) -> Result<()> {
        self.handle.shared.is_loading.store(true, Ordering::Relaxed);
        let loader = Worker::spawn("loader", &self.handle, move |handle| {
            let vision = open_warm(&request.config).map(Box::new);
            drop(handle.notices.send(Notice::Loaded(request, vision)));
            Ok(())
        })?;
        self.workers.retain(|worker| worker.name != "loader");
        self.workers.push(loader);
        Ok(())
    }

    fn reload(&mut self, request: Request) -> Result<()> {
        if self.handle.is_loading() {
            self.waiting.push_back(request);
        } else if self.changes.is_none() || needs_new_networks(&self.config, &request.config) {
            self.load(request)?;
        } else {
            self.apply(request.config, None);
            request.reply.into_iter().for_each(|reply| drop(reply.send(Ok(()))));
        }
        Ok(())
    }

    fn loaded(&mut self, Request { config, reply }: Request, vision: Result<Box<Vision>>) -> Result<()> {
        self.handle.shared.is_loading.store(false, Ordering::Relaxed);
        let fallback = self.fallback.take();
        match (vision, reply, fallback) {
            (Ok(vision), reply, _) => {
                self.sort_with(config, vision)?;
                reply.into_iter().for_each(|reply| drop(reply.send(Ok(()))));
            }
            (Err(cause), Some(reply), _) => drop(reply.send(Err(cause))),
            (Err(cause), None, Some(fallback)) => {
                self.handle.report("config", on_last_good(cause));
                self.load(Request { config: Arc::new(fallback), reply: None })?;
            }
            // An immediate restart would fail the same way, so the fault is held for someone to see.
            (Err(cause), None, None) if cause.is::<SelfTestFailed>() => {
                self.handle.report("engine", Some((State::Fault, format!("{cause:#}"))));
            }
            (Err(cause), None, None) => return Err(cause),
        }
        std::mem::take(&mut self.waiting).into_iter().try_for_each(|request| self.reload(request))
    }

    fn sort_with(&mut self, config: Arc<Config>, vision: Box<Vision>) -> Result<()> {
        info!("engine: {} is ready", vision.backend());
        let shared = &self.handle.shared;
        if self.changes.is_none() {
            shared.report("camera", Some((State::Starting, "waiting for the first frame".into())));
        }
        shared.report("engine", None);
        *lock(&shared.backend) = Some(vision.backend());
        *lock(&shared.settings) = Some(Settings {
            config: config.clone(),
            detector_sha256: vision.models().detector.sha256.clone(),
            classifier_sha256: vision.models().classifier.sha256.clone(),
            references_sha256: vision.references_sha256().into(),
            crop: vision.models().crop,
            grades: vision.grades().into(),
        });
        match self.open_camera.take() {
            Some(open) => self.start_seeing(config, vision, open)?,
            None => self.apply(config, Some(vision)),
        }
        Ok(())
    }

    fn start_seeing(&mut self, config: Arc<Config>, vision: Box<Vision>, open: OpenCamera) -> Result<()> {
        self.configure_line(config.clone());
        let newest = Arc::new(Newest::new(Capture::for_config(&config.camera)));
        let ((to_camera, changes), (to_vision, vision_changes)) = (mpsc::channel(), mpsc::channel());
        self.changes = Some((to_camera, to_vision));
        let (frames, camera) = (newest.clone(), config.camera.clone());
        let vision = VisionThread::new(config, vision, self.to_line.clone(), std::mem::take(&mut self.watchers));
        self.workers.push(Worker::spawn("vision", &self.handle, move |handle| {
            vision.run(&handle.shared, &frames, &vision_changes).context("the engine failed while sorting")
        })?);
        self.workers.push(Worker::spawn("camera", &self.handle, move |handle| {
            // It stamps the frames that have no time of their own.
            make_urgent();
            CameraThread { shared: &handle.shared, newest: &newest, open, config: camera, changes }.run();
            Ok(())
        })?);
        Ok(())
    }

    /// A thread that does not take its message has ended, and the daemon with it.
    fn apply(&mut self, config: Arc<Config>, vision: Option<Box<Vision>>) {
        if let Some((to_camera, to_vision)) = &self.changes {
            drop(to_vision.send((config.clone(), vision)));
            if config.camera != self.config.camera {
                drop(to_camera.send(config.camera.clone()));
            }
        }
        self.configure_line(config);
    }

    fn configure_line(&mut self, config: Arc<Config>) {
        drop(self.handle.shared.actuator.send(ToActuator::Configure(config.clone())));
        drop(self.to_line.send(ToLine::Configure(config.clone())));
        if let Some(settings) = self.handle.settings().map(|old| Settings { config: config.clone(), ..old }) {
            *lock(&self.handle.shared.settings) = Some(settings.clone());
            self.tell(&Event::Settings(&settings));
        }
        self.config = config;
    }
}

/// However the supervisor ends, by a panic too, the outputs go off before the process does.
impl Drop for Supervisor {
    fn drop(&mut self) {
        drop(self.switch_off());
    }
}

/// A file of the user's may have changed under its old name, so it is always read again.
fn needs_new_networks(old: &Config, new: &Config) -> bool {
    let has_files =
        new.detector.model.is_some() || new.classifier.model.is_some() || new.classifier.references.is_some();
    let classifier = ClassifierConfig { threshold: old.classifier.threshold, ..new.classifier.clone() };
    // Rules are checked against the networks' classes, and the region's size is warmed up.
    has_files
        || old.rules != new.rules
        || old.roi != new.roi
        || (&old.engine, &old.detector, &old.classifier) != (&new.engine, &new.detector, &classifier)
}

/// A thread whose error or panic stops the daemon.
struct Worker {
    name: &'static str,
    thread: JoinHandle<Result<()>>,
}

impl Worker {
    fn spawn(
        name: &'static str,
        handle: &Handle,
        work: impl FnOnce(&Handle) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        struct StopOnPanic<'a>(&'a Shared);
        impl Drop for StopOnPanic<'_> {
            fn drop(&mut self) {
                if thread::panicking() {
                    self.0.stop();
                }
            }
        }
        let handle = handle.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let _guard = StopOnPanic(&handle.shared);
            let outcome = work(&handle).inspect_err(|_| handle.stop());
            handle.shared.beats.threads().iter().filter(|thread| thread.0 == name).for_each(|thread| thread.1.rest());
            outcome
        });
        Ok(Self { name, thread: thread.with_context(|| format!("cannot start the {name} thread"))? })
    }

    fn join(self, deadline: Instant) -> Result<()> {
        while !self.thread.is_finished() {
            match self.name {
                _ if Instant::now() < deadline => thread::sleep(Duration::from_millis(1)),
                "loader" => return Ok(()),
                name => bail!("the {name} thread is stuck"),
            }
        }
        self.thread.join().unwrap_or_else(|_| Err(anyhow!("the {} thread panicked", self.name)))
    }
}
