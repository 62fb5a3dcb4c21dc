//! The machine's temperature. A Jetson slows down at 99 °C.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use super::Alarm;
use crate::daemon::Handle;

const PERIOD: Duration = Duration::from_secs(2);

/// On a thread of its own, as a sensor can be slow to answer.
pub(super) fn watch(daemon: Handle) {
    thread::spawn(move || {
        let mut raised = None;
        while !daemon.is_stopping() {
            let limit = daemon.settings().map_or(0.0, |settings| settings.config.alarms.hot_celsius);
            raised = alarm("/sys/class/thermal".as_ref(), limit, raised.is_some());
            daemon.report(Alarm::Hot { celsius: 0 }.part(), raised.and_then(Alarm::condition));
            thread::sleep(PERIOD);
        }
    });
}

fn alarm(zones: &Path, limit_celsius: f32, was_hot: bool) -> Option<Alarm> {
    let read = |zone: fs::DirEntry| fs::read_to_string(zone.path().join("temp")).ok()?.trim().parse::<f32>().ok();
    // A sensor that is switched off answers with an error, or with an impossible number.
    let readings = fs::read_dir(zones).ok()?.flatten().filter_map(read).map(|millidegrees| millidegrees / 1000.0);
    let hottest = readings.filter(|celsius| *celsius < 150.0).reduce(f32::max)?;
    let slack = if was_hot { 5.0 } else { 0.0 };
    (limit_celsius > 0.0 && hottest > limit_celsius - slack).then_some(Alarm::Hot { celsius: hottest as u32 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hottest_working_zone_counts_until_it_has_cooled() {
        let zones = tempfile::tempdir().unwrap();
        for (zone, reading) in
            [("cpu", "88500\n"), ("soc", "61000\n"), ("off", "-256000\n"), ("odd", "511000"), ("gpu", "")]
        {
            fs::create_dir(zones.path().join(zone)).unwrap();
            fs::write(zones.path().join(zone).join("temp"), reading).unwrap();
        }
        let alarms = [(85.0, false), (90.0, true), (90.0, false), (95.0, true), (0.0, true)];
        let hot = Some(Alarm::Hot { celsius: 88 });
        assert_eq!(alarms.map(|(limit, was_hot)| alarm(zones.path(), limit, was_hot)), [hot, hot, None, None, None]);
    }
}
