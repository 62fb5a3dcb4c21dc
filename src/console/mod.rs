//! The web page and the metrics.
//!
//! Its threads run at low priority, so they take no lock that a sorting thread waits for. They read what the
//! daemon's taps have left for them.

mod assets;
mod gauges;
mod guard;
mod live;
mod login;
mod lots;
mod metrics;
mod preview;
mod recipes;
mod review;
mod routes;
mod server;
mod settings;
mod teach;
mod tuning;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::sync::{Semaphore, oneshot};

use crate::config::Config;
use crate::daemon::Daemon;
use crate::name::Name;
use crate::records::Refused;
use crate::station::Station;
use crate::sync::lock;
use gauges::Gauges;
use preview::Preview;
use server::Door;

/// Far behind sorting, and still enough to tell the state of a machine that is flat out.
const NICENESS: i32 = 10;
/// The most requests that are at the disk at once.
const DISK_JOBS: usize = 4;

/// Serves until it is dropped.
pub struct Console {
    /// Where it listened at the start.
    pub address: Option<SocketAddr>,
    _serving: oneshot::Sender<()>,
}

impl Console {
    pub fn serve(daemon: &mut Daemon, station: &Station, config: &Config) -> Result<Self> {
        let door = Door::open(&config.console);
        let address = door.address();
        let (gauges, preview) = (Gauges::attach(daemon, config), Preview::attach(daemon)?);
        let (station, (serving, dropped)) = (station.clone(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_name("console-disk").build()?;
        let serve = move || {
            // On Linux this is for one thread, and those that it starts.
            let _ = rustix::process::setpriority_process(None, NICENESS);
            let app = Arc::new(App::new(station, gauges, preview));
            let router = routes::all(&app);
            runtime.block_on(async {
                tokio::select! {
                    () = server::serve(&app, &router, door) => {}
                    _ = dropped => {}
                }
            });
            runtime.shutdown_background();
        };
        thread::Builder::new().name("console".into()).spawn(serve).context("cannot start the console's thread")?;
        Ok(Self { address, _serving: serving })
    }
}

/// What the handlers share.
struct App {
    station: Station,
    gauges: Gauges,
    preview: Preview,
    keeper: login::Keeper,
    lesson: Mutex<teach::Lesson>,
    /// Held from an edit of the file until it is in use.
    changing: Mutex<()>,
    /// In words, with the file as it left it.
    last_change: Mutex<(String, Vec<u8>)>,
    disk: Arc<Semaphore>,
    /// This machine's host name.
    machine: String,
}

impl App {
    fn new(station: Station, gauges: Gauges, preview: Preview) -> Self {
        Self {
            keeper: login::Keeper::default(),
            station,
            gauges,
            preview,
            lesson: Mutex::default(),
            changing: Mutex::default(),
            last_change: Mutex::default(),
            disk: Arc::new(Semaphore::new(DISK_JOBS)),
            machine: rustix::system::uname().nodename().to_string_lossy().into(),
        }
    }

    /// The settings in use.
    fn config(&self) -> Arc<Config> {
        self.gauges.read().config.clone()
    }

    /// Of the references in use. None until they have loaded.
    fn grades(&self) -> Vec<Name> {
        self.gauges.read().settings.as_ref().map(|settings| settings.grades.clone()).unwrap_or_default()
    }

    /// Work that has begun runs to its end, even if its client leaves.
    async fn at_disk<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.disk.clone().acquire_owned().await.context("the console is stopping")?;
        let job = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&self)
        });
        Ok(job.await.context("the console failed")??)
    }
}

type Answer<T> = Result<Json<T>, Refusal>;

/// Why a request was not served, in words for the page to show.
struct Refusal {
    status: StatusCode,
    why: String,
}

impl Refusal {
    fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let status = if error.is::<Refused>() { StatusCode::BAD_REQUEST } else { StatusCode::CONFLICT };
        Self::new(status, format!("{error:#}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, self.why).into_response()
    }
}
