//! The listening socket, and the limits on its connections.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use log::{info, warn};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{interval, sleep, timeout};

use super::App;
use crate::config::ConsoleConfig;

/// A browser opens up to six.
const MOST_CONNECTIONS: usize = 128;
const MOST_HEAD_BYTES: usize = 16 << 10;
/// For a request's head, counted from the last answer, and again for its body.
pub(super) const TIME_TO_ASK: Duration = Duration::from_secs(10);
/// A connection takes requests for this long, and has as long again for its last answer.
const CONNECTION_LIFE: Duration = Duration::from_secs(60);
/// How often the settings are looked at, and a port that was taken is tried again.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// Where a request came from.
#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub(super) ip: IpAddr,
    /// The console's own.
    pub(super) port: u16,
}

/// The socket for one value of `console.listen`.
pub(super) struct Door {
    config: ConsoleConfig,
    socket: Option<std::net::TcpListener>,
}

impl Door {
    pub(super) fn open(config: &ConsoleConfig) -> Self {
        let socket = bind(config).unwrap_or_else(|error| {
            let listen = config.listen.as_deref().unwrap_or("loopback");
            warn!("console: cannot listen on {listen}: {error}. It keeps trying; or change console.listen");
            None
        });
        Self { config: config.clone(), socket }
    }

    pub(super) fn address(&self) -> Option<SocketAddr> {
        self.socket.as_ref()?.local_addr().ok()
    }
}

fn bind(config: &ConsoleConfig) -> io::Result<Option<std::net::TcpListener>> {
    let Some(address) = config.address() else { return Ok(None) };
    let socket = match std::net::TcpListener::bind(address) {
        Err(_) if config.listen.is_none() => {
            info!("console: {address} is taken. To give this line a lasting address, set console.listen");
            std::net::TcpListener::bind((address.ip(), 0))?
        }
        socket => socket?,
    };
    socket.set_nonblocking(true)?;
    info!("console: http://{}/", socket.local_addr()?);
    Ok(Some(socket))
}

/// Serves for ever, and moves when a reload changes `console.listen`.
pub(super) async fn serve(app: &Arc<App>, router: &Router, mut door: Door) {
    loop {
        let mut crowd = Crowd::default();
        let mut listener = door.socket.take().and_then(|socket| TcpListener::from_std(socket).ok());
        let mut look = interval(LOOK_AGAIN);
        while app.config().console.listen == door.config.listen {
            tokio::select! {
                Some(accepted) = async { Some(listener.as_ref()?.accept().await) } => match accepted {
                    Ok((stream, from)) => crowd.admit(stream, from.ip().to_canonical(), router).await,
                    // Out of descriptors, most likely.
                    Err(_) => sleep(LOOK_AGAIN).await,
                },
                _ = look.tick() => if listener.is_none() {
                    let socket = bind(&door.config).ok().flatten();
                    listener = socket.and_then(|socket| TcpListener::from_std(socket).ok());
                },
            }
        }
        drop((listener, crowd));
        let config = app.config();
        if config.console.address().is_none() {
            info!("console: switched off");
        }
        door = Door::open(&config.console);
    }
}

/// The open connections, oldest first. They end with it.
#[derive(Default)]
struct Crowd(Vec<(IpAddr, JoinHandle<()>)>);

impl Crowd {
    /// When it is full, the oldest connection of the machine that has the most makes room. So neither stalled
    /// clients nor a greedy one keep anyone out.
    async fn admit(&mut self, stream: TcpStream, ip: IpAddr, router: &Router) {
        self.0.retain(|(_, task)| !task.is_finished());
        let share = |index: &usize| self.0.iter().filter(|other| other.0 == self.0[*index].0).count();
        if self.0.len() >= MOST_CONNECTIONS
            && let Some(index) = (0..self.0.len()).rev().max_by_key(share)
        {
            let (_, task) = self.0.remove(index);
            task.abort();
            drop(task.await);
        }
        let peer = Peer { ip, port: stream.local_addr().map_or(0, |own| own.port()) };
        self.0.push((ip, tokio::spawn(converse(stream, peer, router.clone()))));
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.0.iter().for_each(|(_, task)| task.abort());
    }
}

async fn converse(stream: TcpStream, peer: Peer, router: Router) {
    drop(stream.set_nodelay(true));
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(TIME_TO_ASK)
            .max_buf_size(MOST_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    if timeout(CONNECTION_LIFE, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        drop(timeout(CONNECTION_LIFE, connection).await);
    }
}
