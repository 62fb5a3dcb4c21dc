//! Where the log goes, and in what form.

use std::collections::HashMap;
use std::io::{self, Write, stderr};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use log::{Level, Log, Metadata, Record};

use crate::sync::lock;

/// Lines that wait for a stalled log. More are dropped.
const BACKLOG: usize = 1024;
/// Lines that differ only in their numbers come this many at once, and then one each `REFILL`.
const BURST: u32 = 20;
const REFILL: Duration = Duration::from_secs(60);
const MOST_KINDS: usize = 256;

/// Set once the process is a daemon.
static WRITER: OnceLock<SyncSender<ToWriter>> = OnceLock::new();

enum ToWriter {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

pub fn init() {
    let mut builder = env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info"));
    builder.format_target(false).target(env_logger::Target::Pipe(Box::new(Sink)));
    if is_journal() {
        builder.format(|out, record| {
            record.args().to_string().lines().try_for_each(|line| writeln!(out, "<{}>{line}", priority(record.level())))
        });
    }
    let logger = builder.build();
    log::set_max_level(logger.filter());
    drop(log::set_boxed_logger(Box::new(Sparing { logger, repeats: Mutex::default() })));
}

/// From here on, logging never waits, and a line that keeps coming is thinned out.
pub fn become_daemon() -> Backlog {
    let (sender, messages) = sync_channel(BACKLOG);
    thread::spawn(move || {
        for message in messages {
            match message {
                ToWriter::Line(line) => drop(stderr().write_all(&line)),
                ToWriter::Flush(done) => drop(done.send(())),
            }
        }
    });
    drop(WRITER.set(sender));
    Backlog
}

/// Dropping it gives the lines that are still waiting a second to get out.
pub struct Backlog;

impl Drop for Backlog {
    fn drop(&mut self) {
        let (done, flushed) = sync_channel(1);
        WRITER.get().into_iter().for_each(|writer| drop(writer.try_send(ToWriter::Flush(done.clone()))));
        let _ = flushed.recv_timeout(Duration::from_secs(1));
    }
}

/// systemd names the stream, as a child may inherit the variable and write elsewhere.
fn is_journal() -> bool {
    let stream = rustix::fs::fstat(stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

fn priority(level: Level) -> i32 {
    match level {
        Level::Error => libc::LOG_ERR,
        Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_INFO,
        Level::Debug | Level::Trace => libc::LOG_DEBUG,
    }
}

struct Sink;

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match WRITER.get() {
            Some(writer) => drop(writer.try_send(ToWriter::Line(line.into()))),
            None => stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Sparing {
    logger: env_logger::Logger,
    repeats: Mutex<Repeats>,
}

impl Log for Sparing {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.logger.enabled(metadata)
    }

    fn log(&self, record: &Record) {
        if WRITER.get().is_none() || record.level() > Level::Info {
            return self.logger.log(record);
        }
        let text = record.args().to_string();
        let admitted = lock(&self.repeats).admit(&text, Instant::now());
        match admitted {
            None => {}
            Some(0) => self.logger.log(record),
            Some(left_out) => {
                log::log!(logger: self.logger, target: record.target(), record.level(), "{text} ({left_out} like it were left out)");
            }
        }
    }

    fn flush(&self) {}
}

/// By a line without its numbers: when its allowance is whole again, and how many were left out.
#[derive(Default)]
struct Repeats(HashMap<String, (Instant, u64)>);

impl Repeats {
    /// How many like it were left out since the last, or `None` to leave this one out too.
    fn admit(&mut self, line: &str, now: Instant) -> Option<u64> {
        if self.0.len() >= MOST_KINDS {
            self.0.retain(|_, (whole_at, _)| *whole_at > now);
        }
        let kind = line.replace(|letter: char| letter.is_ascii_digit(), "");
        // A flood of lines that all differ shares one allowance.
        let kind = if self.0.len() < MOST_KINDS || self.0.contains_key(&kind) { kind } else { String::new() };
        let (whole_at, left_out) = self.0.entry(kind).or_insert((now, 0));
        if *whole_at > now + (BURST - 1) * REFILL {
            *left_out += 1;
            return None;
        }
        *whole_at = now.max(*whole_at) + REFILL;
        Some(std::mem::take(left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_error_ten_thousand_times_is_thinned_and_hides_no_other() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let admitted = (0..10_000).filter_map(|frame| repeats.admit(&format!("frame {frame} is torn"), start)).count();
        assert_eq!(admitted, 20);
        assert_eq!(repeats.admit("the board is gone", start), Some(0));
        assert_eq!(repeats.admit("frame 1 is torn", start + REFILL), Some(9980));

        let word = |number: u32| String::from_iter(char::from_u32(0x4E00 + number));
        assert!((0..10_000).filter_map(|number| repeats.admit(&word(number), start + REFILL)).count() < 300);
        assert!(repeats.0.len() <= MOST_KINDS + 1);
    }
}
