//! A virtual conveyor round the real daemon, which gets only pixels from a pipe and gives only bytes to a port.

mod belt;
mod bins;
pub mod crop;
mod valve;

pub use bins::{Bin, Bins};

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use image::RgbImage;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use tempfile::TempDir;

use crate::config::{CameraConfig, CameraFormat, CameraSource, Config, Protocol, Source};
use crate::daemon::{Event, Handle, State, Status, make_urgent};
use crate::service::Service;
use crate::sim::draw::Dice;
use belt::Belt;
use crop::Specimen;
use valve::Valve;

const FIFO: &str = "frames";
/// A frame that is ready later than this after its time is left out, as the pipe would stamp it wrongly.
const PUNCTUAL: Duration = Duration::from_millis(3);

/// What is put on the belt.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The specimens are used in turn until there have been this many.
    pub count: usize,
    pub seed: u64,
}

/// The whole service, with its camera, port and records folder replaced.
pub struct Conveyor {
    pub service: Service,
    belt: Belt,
    valve: Valve,
    folder: TempDir,
}

impl Conveyor {
    pub fn new(source: Source, specimens: Vec<Specimen>, plan: &Plan) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        rustix::fs::mkfifoat(CWD, folder.path().join(FIFO), Mode::RUSR | Mode::WUSR)
            .context("cannot make a named pipe")?;
        let valve = Valve::new(Protocol::Lcus)?;
        let (port, home, earlier) = (valve.port(), folder.path().to_owned(), source.adapt.clone());
        let adapt = move |config: &mut Config| {
            earlier.iter().for_each(|adapt| adapt(config));
            (config.actuator.protocol, config.actuator.port) = (Protocol::Lcus, port.clone());
            config.records.dir = Some(home.join("records"));
            config.camera = CameraConfig {
                source: CameraSource::Pipe,
                command: vec!["cat".into(), FIFO.into()],
                working_dir: home.clone(),
                format: CameraFormat::Rgb24,
                latency_ms: 0.0,
                ..config.camera.clone()
            };
        };
        let source = Source { adapt: Some(Arc::new(adapt)), ..source };
        let specimens: Vec<_> = specimens.into_iter().map(Arc::new).collect();
        let specimens = specimens.iter().cycle().take(plan.count).cloned();
        let belt = Belt::new(&source.load()?, specimens, &mut Dice::new(plan.seed, 1));
        Ok(Self { service: Service::new(source)?, belt, valve, folder })
    }

    /// Runs the belt past the daemon. `on_landed` gets the fruit done so far.
    pub fn run(self, on_landed: impl Fn(usize) + Send) -> Result<(Bins, Status)> {
        let Self { mut service, belt, valve, folder } = self;
        let (handle, has_ended, fifo) = (service.daemon.handle(), AtomicBool::new(false), folder.path().join(FIFO));
        let (counted, records) = mpsc::channel();
        service.daemon.listen(move |event| {
            if let Event::Fruit(record) = event {
                let _ = counted.send(**record);
            }
        });
        let (status, started, blasts) = thread::scope(|scope| {
            let listener = scope.spawn(|| valve.listen(&has_ended));
            let camera =
                scope.spawn(|| film(&belt, &fifo, &handle, &has_ended, on_landed).inspect_err(|_| handle.stop()));
            let status = service.run();
            has_ended.store(true, Ordering::Release);
            (status, camera.join().expect("the camera does not panic"), listener.join().expect("nor does the valve"))
        });
        let status = status?;
        Ok((Bins::new(&belt, started?, &blasts?, &records.try_iter().collect::<Vec<_>>()), status))
    }
}

/// Opens the pipe once the daemon has opened its other end.
fn connect(fifo: &Path, daemon: &Handle, has_ended: &AtomicBool) -> Result<File> {
    loop {
        match rustix::fs::open(fifo, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NXIO) if !has_ended.load(Ordering::Acquire) => thread::sleep(Duration::from_millis(10)),
            opened => {
                let pipe = opened?;
                rustix::fs::fcntl_setfl(&pipe, OFlags::empty())?;
                // A smaller pipe is only slower.
                let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
                return Ok(pipe.into());
            }
        }
        if let Some(fault) = daemon.status().concerns.iter().find(|concern| concern.state == State::Fault) {
            bail!("{}: {}", fault.part, fault.cause);
        }
    }
}

/// Writes each frame at the moment that it shows. Returns when the belt started.
fn film(
    belt: &Belt,
    fifo: &Path,
    daemon: &Handle,
    has_ended: &AtomicBool,
    on_landed: impl Fn(usize),
) -> Result<Instant> {
    // A real camera is not held up by the work on its frames.
    make_urgent();
    let mut pipe = connect(fifo, daemon, has_ended)?;
    let (mut picture, started) = (RgbImage::new(belt.config.camera.width, belt.config.camera.height), Instant::now());
    let (fps, mut drawing) = (belt.config.camera.fps, Duration::ZERO);
    loop {
        let begun = Instant::now();
        let time_s = ((begun + drawing - started).as_secs_f64() * fps).ceil() / fps;
        belt.draw(time_s, &mut picture);
        // Room for a slow draw, kept for a while after one.
        drawing = begun.elapsed().mul_f64(1.2).max(drawing.mul_f64(0.9));
        let due = started + Duration::from_secs_f64(time_s);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if due.elapsed() < PUNCTUAL {
            pipe.write_all(&picture).context("the daemon stopped taking frames")?;
        }
        let landed = belt.landed(time_s);
        on_landed(landed);
        if landed == belt.fruit.len() {
            return Ok(started);
        }
    }
}
