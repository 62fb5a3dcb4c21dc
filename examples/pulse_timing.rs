//! Measures how far the edges of host-timed pulses are from their plan, idle and under full vision load.
//!
//! `cargo run --release --example pulse_timing [PULSES]`. The daemon's own actuator thread gives the pulses, and each
//! edge is stamped when it is read from the other end of a pseudo-terminal.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use culler::actuator::emulator::VirtualBoard;
use culler::bench::{STANDARD_SIZE, Scene};
use culler::config::{Config, Protocol};
use culler::daemon::{Daemon, Handle, open_warm};
use indicatif::ProgressBar;

const LENGTH: Duration = Duration::from_millis(30);

fn main() -> Result<()> {
    let pulses: NonZeroUsize = std::env::args().nth(1).map_or("500".parse(), |text| text.parse()).context("PULSES")?;
    println!("protocol  load    edges  missed  error in ms: p50    p99    max");
    for (load, is_loaded) in [("idle", false), ("vision", true)] {
        for (name, protocol) in [("lcus", Protocol::Lcus), ("modbus", Protocol::Modbus)] {
            let mut errors = measure(protocol, pulses.get(), is_loaded)?;
            errors.sort();
            let (edges, missed) = (errors.len(), pulses.get() - errors.len() / 2);
            let ms = |percent: usize| errors[(edges * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
            println!("{name:9} {load:7} {edges:5} {missed:7} {:17.2} {:6.2} {:6.2}", ms(50), ms(99), ms(100));
        }
    }
    Ok(())
}

fn measure(protocol: Protocol, pulses: usize, is_loaded: bool) -> Result<Vec<Duration>> {
    let (board, has_ended, mut config) = (VirtualBoard::new(protocol)?, AtomicBool::new(false), Config::default());
    board.connect(&mut config);
    let (scene, mut vision) = (Scene::draw(STANDARD_SIZE)?, open_warm(&config)?);
    let notice = config.actuator.notice();
    let daemon = Daemon::new(config);
    let handle = daemon.handle();
    thread::scope(|scope| {
        let listener = scope.spawn(|| board.listen(&has_ended));
        let daemon = scope.spawn(|| daemon.run(Box::new(|_| bail!("there is no camera"))));
        // The frame of `culler bench`, with no pause between one and the next.
        let load = scope.spawn(|| {
            while is_loaded && !has_ended.load(Ordering::Acquire) {
                scene.measure(&mut vision, NonZeroUsize::MIN, &ProgressBar::hidden())?;
            }
            anyhow::Ok(())
        });
        let starts = fire(&handle, pulses, notice);
        // Stopping would cut the last pulse short.
        thread::sleep(4 * LENGTH);
        handle.stop();
        let ended = daemon.join().expect("the daemon does not panic");
        has_ended.store(true, Ordering::Release);
        ended?;
        load.join().expect("nor does vision")?;
        let blasts = listener.join().expect("nor does the board")?;
        let apart = |a: Instant, b: Instant| a.max(b) - a.min(b);
        let edges = starts.into_iter().filter_map(|start| {
            let blast = blasts.iter().min_by_key(|blast| apart(blast.from, start))?;
            Some([apart(blast.from, start), apart(blast.until, start + LENGTH)])
        });
        Some(edges.flatten().collect::<Vec<_>>()).filter(|errors| !errors.is_empty()).context("no pulse came")
    })
}

/// Returns the planned starts of the pulses that the daemon confirmed.
fn fire(daemon: &Handle, pulses: usize, notice: Duration) -> Vec<Instant> {
    while daemon.settings().is_none() && !daemon.is_stopping() {
        thread::sleep(LENGTH);
    }
    let fire = |index: usize| {
        // Uneven, so that the pulses keep step with no poll.
        thread::sleep(LENGTH + Duration::from_micros(index as u64 * 1237 % 10_000));
        let start = Instant::now() + notice;
        daemon.fire_at(1, Some(start), LENGTH).ok().map(|()| start)
    };
    ProgressBar::new(pulses as u64)
        .with_finish(indicatif::ProgressFinish::AndClear)
        .wrap_iter(0..pulses)
        .filter_map(fire)
        .collect()
}
