//! Tells systemd when the daemon is ready, what state it is in, and that its sorting threads are alive.

use std::thread;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use crate::daemon::{Concern, Handle, Status};

const TICK: Duration = Duration::from_millis(200);
/// How often the counts in the status line are brought up to date. A new state is told at once.
const RECOUNT: Duration = Duration::from_secs(5);
/// Networks that have not loaded by now never will.
const LONGEST_BUILD: Duration = Duration::from_secs(2 * 3600);
/// Asked for again at each tick. It puts the watchdog off too, so it is no longer than the unit's.
const EXTENSION: Duration = Duration::from_secs(5);

/// Does nothing unless systemd started the process. Its thread touches neither the disk nor the log.
pub fn notify(daemon: Handle) {
    if std::env::var_os("NOTIFY_SOCKET").is_some() {
        thread::spawn(move || run(&daemon));
    }
}

fn run(daemon: &Handle) {
    let patience = sd_notify::watchdog_enabled().unwrap_or(EXTENSION) / 2;
    let (mut is_ready, mut idle_at) = (false, Instant::now());
    let (mut told, mut recount_at) = (None, Instant::now());
    while !daemon.is_stopping() {
        let (now, mut news) = (Instant::now(), Vec::new());
        if !daemon.is_loading() {
            idle_at = now;
        }
        if daemon.is_alive(patience) {
            news.push(NotifyState::Watchdog);
            if daemon.is_loading() && now < idle_at + LONGEST_BUILD {
                news.push(NotifyState::ExtendTimeoutUsec(EXTENSION.as_micros() as u32));
            }
        }
        // There are settings only once their networks have passed the self-test.
        if !is_ready && daemon.settings().is_some() {
            is_ready = true;
            news.push(NotifyState::Ready);
        }
        let status = daemon.status();
        let (line, gist) = (status_line(&status), Some((status.state, status.gravest().map(|concern| concern.part))));
        if gist != told || now >= recount_at {
            (told, recount_at) = (gist, now + RECOUNT);
            news.push(NotifyState::Status(&line));
        }
        if !news.is_empty() && sd_notify::notify(&news).is_err() {
            (is_ready, told) = (false, None);
        }
        thread::sleep(TICK.min(patience));
    }
    drop(sd_notify::notify(&[NotifyState::Stopping, NotifyState::Status("stopped")]));
}

/// One line of bounded length, whatever a cause quotes: a line break would start another message.
fn status_line(status: &Status) -> String {
    let line = match status.gravest() {
        Some(Concern { part, state, cause }) => format!("{state}: {part}: {cause:.600}"),
        None => format!("{}: {}", status.state, status.ledger),
    };
    line.replace(char::is_control, " ")
}
