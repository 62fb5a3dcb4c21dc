use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use culler::camera::{Camera, Capture, Reading};
use culler::config::Config;
use culler::daemon::{Daemon, State};

use super::unit::{PATIENCE, Unit, until};

#[test]
fn a_camera_that_repeats_one_frame_is_a_fault_until_it_moves_on() {
    let mut unit = Unit::new();
    unit.starts("sorting");
    unit.link("/dev/zero", "grain");
    unit.hears("STATUS=fault: camera: the same frame keeps coming");
    unit.link("/dev/urandom", "grain");
    unit.hears("STATUS=sorting");
}

/// Gives a frame each time that it is handed an exposure time.
struct Shutter(std::sync::mpsc::Receiver<Instant>);

impl Camera for Shutter {
    fn read(&mut self, into: &mut Capture, timeout: Duration) -> Result<Reading> {
        Ok(self
            .0
            .recv_timeout(timeout)
            .map(|time| into.exposed_at = time)
            .map_or(Reading::Timeout, |()| Reading::Frame))
    }
}

#[test]
fn vision_that_hangs_is_a_fault_and_starves_the_watchdog_and_then_takes_the_newest_frame() {
    let settings = ["camera.width=32", "camera.height=32", "detector.input_px=32", "camera.fps=0.1"];
    let mut daemon = Daemon::new(Config::load(None, &settings.map(String::from)).unwrap());
    let ((expose, exposures), (to_test, looks), (release, released)) = (channel(), channel(), channel::<()>());
    daemon.watch(move |look| {
        to_test.send(look.exposed_at).unwrap();
        let _ = released.recv();
    });
    let (handle, mut shutter) = (daemon.handle(), Some(Shutter(exposures)));
    let daemon = thread::spawn(move || daemon.run(Box::new(move |_| Ok(Box::new(shutter.take().unwrap())))));

    let times = [(); 6].map(|()| Instant::now());
    expose.send(times[0]).unwrap();
    assert_eq!(looks.recv_timeout(PATIENCE), Ok(times[0]));
    times[1..].iter().try_for_each(|&time| expose.send(time)).unwrap();
    let is_hanging = || handle.status().concerns.iter().any(|it| it.cause.starts_with("the vision thread hangs"));
    until(|| is_hanging() && handle.status().frames.captured == 6);
    assert!(handle.status().state == State::Fault && !handle.is_alive(Duration::from_secs(2)));

    drop(release);
    assert_eq!((looks.recv_timeout(PATIENCE), handle.status().frames.skipped), (Ok(times[5]), 4));
    until(|| !is_hanging() && handle.is_alive(Duration::from_secs(2)));
    handle.stop();
    daemon.join().unwrap().unwrap();
}
