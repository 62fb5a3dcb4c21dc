//! A virtual conveyor round the real daemon, which gets only pixels from a pipe and gives only bytes to a port.

mod belt;
mod bins;
pub mod crop;
mod drive;
mod film;
mod sprite;

pub use bins::{Bin, Bins};
pub use drive::Drive;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::fs::{CWD, Mode};
use tempfile::TempDir;

use crate::actuator::emulator::{Blast, VirtualBoard};
use crate::actuator::objections;
use crate::cli::UsageError;
use crate::config::{CameraConfig, CameraFormat, CameraSource, Config, EncoderConfig, Protocol, Source};
use crate::daemon::{Event, Status};
use crate::line::Record;
use crate::service::Service;
use belt::Belt;
use crop::Specimen;
use film::Film;

const FIFO: &str = "frames";
/// All that is said of a fruit has been heard this long after it lands.
const SETTLING_S: f64 = 10.0;

/// What is put on the belt, and how it runs.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The specimens are dealt out again and again, until there have been this many or the time is up.
    pub count: usize,
    pub time: Option<Duration>,
    /// Fruit a second in each lane at full speed. Without it, the fruit lies scattered.
    pub rate: Option<f64>,
    /// Whether the belt slows to half its speed now and then, and whether it stops.
    pub ramps: bool,
    pub stops: bool,
    pub protocol: Protocol,
    pub seed: u64,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            count: usize::MAX,
            time: None,
            rate: None,
            ramps: false,
            stops: false,
            protocol: Protocol::Lcus,
            seed: 0,
        }
    }
}

impl Plan {
    fn drive(&self, speed_mm_s: f64) -> Drive {
        let ramp: &[_] = if self.ramps { &[(2.0, 0.5), (1.0, 0.5), (2.0, 1.0), (1.0, 1.0)] } else { &[] };
        let stop: &[_] = if self.stops { &[(1.0, 0.0), (2.0, 0.0), (1.0, 1.0)] } else { &[] };
        Drive::new(speed_mm_s, &[&[(2.0, 1.0)], ramp, stop, &[(8.0, 1.0)]].concat())
    }
}

enum News {
    Counted(Box<Record>),
    Blast(Blast),
}

/// The whole service, with its camera, its board and its files replaced.
pub struct Conveyor {
    pub service: Service,
    belt: Belt,
    board: Arc<VirtualBoard>,
    /// When the belt started.
    started: Arc<OnceLock<Instant>>,
    folder: TempDir,
}

impl Conveyor {
    pub fn new(source: Source, specimens: Vec<Specimen>, plan: &Plan) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        rustix::fs::mkfifoat(CWD, folder.path().join(FIFO), Mode::RUSR | Mode::WUSR)
            .context("cannot make a named pipe")?;
        let (first, started) = (source.load()?, Arc::new(OnceLock::new()));
        let drive = plan.drive(first.belt.speed_mm_s);
        let board = Arc::new(VirtualBoard::new(plan.protocol)?.with_encoder(encoder(first.encoder, &drive, &started)));
        let (its_board, home, earlier) = (board.clone(), folder.path().to_owned(), source.adapt.clone());
        let adapt = move |config: &mut Config| {
            earlier.iter().for_each(|adapt| adapt(config));
            its_board.connect(config);
            (config.records.dir, config.alarms) = (Some(home.join("records")), Default::default());
            config.camera = CameraConfig {
                source: CameraSource::Pipe,
                command: vec!["cat".into(), FIFO.into()],
                working_dir: home.clone(),
                format: CameraFormat::Rgb24,
                latency_ms: 0.0,
                ..config.camera.clone()
            };
        };
        let source = Source { adapt: Some(Arc::new(adapt)), ..source.copy_into(folder.path())? };
        let config = source.load()?;
        if let Some(objection) = objections(&config).into_iter().next() {
            return Err(UsageError(objection).into());
        }
        let belt = Belt::new(&config, &specimens, plan, drive)?;
        Ok(Self { service: Service::new(source)?, belt, board, started, folder })
    }

    /// Runs the belt past the daemon, until the last fruit has landed or the daemon is stopped. `on_landed` gets
    /// the fruit done so far.
    pub fn run(self, on_landed: impl Fn(usize) + Send) -> Result<(Bins, Status)> {
        let Self { mut service, mut belt, board, started, folder } = self;
        let (daemon, has_ended, fifo) = (service.daemon.handle(), AtomicBool::new(false), folder.path().join(FIFO));
        let (tell, news) = mpsc::channel();
        let its_tell = tell.clone();
        service.daemon.listen(move |event| {
            if let Event::Fruit(record) = event {
                drop(its_tell.send(News::Counted(Box::new(**record))));
            }
        });
        let exits = belt.config.exits.iter().map(|exit| (exit.name, Bin::default()));
        let mut bins = Bins { exit_bins: exits.collect(), ..Bins::default() };
        let mut score = move |belt: &mut Belt, bins: &mut Bins, started: Instant, time_s: f64| {
            for news in news.try_iter() {
                match news {
                    News::Counted(record) => bins.take_record(belt, started, *record),
                    News::Blast(blast) => bins.take_blast(belt, started, blast),
                }
            }
            bins.settle(belt, time_s - SETTLING_S);
        };
        let film = Film { fifo: &fifo, daemon: &daemon, has_ended: &has_ended, started: &started };
        let (status, filmed, served) = thread::scope(|scope| {
            let board = scope.spawn(|| board.serve(&has_ended, |blast| drop(tell.send(News::Blast(blast)))));
            let (belt, bins, score) = (&mut belt, &mut bins, &mut score);
            let camera = scope.spawn(move || {
                let filmed = film.run(belt, |belt, started, time_s| {
                    score(belt, bins, started, time_s);
                    on_landed(belt.landed);
                });
                filmed.inspect_err(|_| film.daemon.stop())
            });
            let status = service.run();
            has_ended.store(true, Ordering::Release);
            (status, camera.join().expect("the camera does not panic"), board.join().expect("nor does the board"))
        });
        let status = status?;
        filmed.and(served)?;
        started.get().into_iter().for_each(|&started| score(&mut belt, &mut bins, started, f64::INFINITY));
        Ok((bins, status))
    }
}

/// The count of a wheel on the belt.
fn encoder(config: EncoderConfig, drive: &Drive, started: &Arc<OnceLock<Instant>>) -> impl Fn(Instant) -> u32 + use<> {
    let counts_a_mm = config.mm_per_count.map_or(0.0, f64::recip) * if config.reverse { -1.0 } else { 1.0 };
    let (drive, started) = (drive.clone(), started.clone());
    move |time| {
        let position_mm = started.get().map_or(0.0, |&started| drive.position_mm((time - started).as_secs_f64()));
        (position_mm * counts_a_mm) as i64 as u32
    }
}

#[cfg(test)]
mod tests;
