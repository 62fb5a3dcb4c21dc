//! Fires at fruit that a person lays on the belt one by one, until their answers fix a nozzle's distance and lag.

use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::sweep::{self, Aim};
use crate::config::{Action, Config, Nozzle, RuleConfig, SortingConfig, SpeedSource};
use crate::daemon::{Daemon, Event, Handle, State};
use crate::line::{Fate, Miss, Record};
use crate::{camera, washdown};

fn is_same_speed(speed_mm_s: f64, other_mm_s: f64) -> bool {
    (speed_mm_s / other_mm_s - 1.0).abs() < 0.05
}

/// Whoever stands at the belt.
pub trait Operator: Send + 'static {
    fn tell(&mut self, text: &str) -> Result<()>;

    /// Tells, and waits until it is done.
    fn request(&mut self, text: &str) -> Result<()>;

    /// Whether the last fruit was blown off. `None` if they did not see.
    fn saw_hit(&mut self) -> Result<Option<bool>>;
}

pub struct Sweep {
    daemon: Daemon,
    config: Config,
    nozzle: Nozzle,
}

impl Sweep {
    pub fn new(config: &Config, nozzle: Nozzle) -> Self {
        let mut config = config.clone();
        if config.belt.speed == SpeedSource::Fixed {
            config.belt.speed = SpeedSource::Vision;
        }
        // Any fruit will do, so none is judged, and all of it passes until a shot is wanted.
        config.classifier.judges.clear();
        config.rules.clear();
        config.sorting = SortingConfig { green: Action::Pass, unjudged: Action::Pass };
        let daemon = Daemon::new(config.clone());
        // A PLC that got the healthy signal would start the feed.
        daemon.handle().report("calibration", Some((State::Degraded, "no fruit is being sorted".into())));
        Self { daemon, config, nozzle }
    }

    /// To stop it.
    pub fn handle(&self) -> Handle {
        self.daemon.handle()
    }

    /// The nozzle's distance in millimetres, and its lag in milliseconds. The outputs are off when it returns.
    pub fn run(self, operator: impl Operator) -> Result<(f64, f64)> {
        let Self { mut daemon, config, nozzle } = self;
        let ((to_range, counted), (to_caller, outcome)) = (channel(), channel());
        daemon.listen(move |event| {
            if let Event::Fruit(record) = event {
                let _ = to_range.send(**record);
            }
        });
        let mut range = Range { daemon: daemon.handle(), config, nozzle, counted, operator };
        // Not joined: after a stop it may still be waiting for an answer.
        thread::spawn(move || {
            drop(to_caller.send(range.measure()));
            range.daemon.stop();
        });
        daemon.run(Box::new(camera::open))?;
        outcome.try_recv().context("stopped before the end, so nothing was changed")?
    }
}

struct Range<O> {
    daemon: Handle,
    config: Config,
    nozzle: Nozzle,
    counted: Receiver<Record>,
    operator: O,
}

impl<O: Operator> Range<O> {
    fn measure(&mut self) -> Result<(f64, f64)> {
        while self.state()? == State::Starting {
            thread::sleep(Duration::from_millis(50));
        }
        self.operator.request("Run the empty belt at its usual speed, and keep hands clear of the nozzle.")?;
        let first = self.aim(self.nozzle.nozzle_mm, None)?;
        let half =
            format!("Now run the belt at about {:.0} mm/s, or at twice the usual speed.", first.speed_mm_s / 2.0);
        self.operator.request(&half)?;
        let second = self.aim(first.nozzle_mm, Some(first.speed_mm_s))?;
        Ok(sweep::solve([first, second], self.nozzle.lag_ms))
    }

    /// A fault or an interlock ends the calibration.
    fn state(&self) -> Result<State> {
        self.daemon.set_washdown(washdown::is_on(&self.config));
        let status = self.daemon.status();
        if let Some(block) = status.board.blocked.filter(|_| status.state != State::Starting) {
            bail!("{block}");
        }
        match status.concerns.iter().find(|concern| concern.state == State::Fault && concern.part != "timing") {
            Some(fault) => bail!("{}: {}", fault.part, fault.cause),
            None => Ok(status.state),
        }
    }

    fn aim(&mut self, guess_mm: f64, other_mm_s: Option<f64>) -> Result<Aim> {
        let speed_mm_s = self.steady_speed(guess_mm, other_mm_s)?;
        let nozzle_mm = sweep::middle_mm(guess_mm, |at_mm| {
            loop {
                let now_mm_s = self.shoot(at_mm)?;
                if !is_same_speed(now_mm_s, speed_mm_s) {
                    self.operator.tell(&format!("The belt ran at {now_mm_s:.0} mm/s: keep it at {speed_mm_s:.0}."))?;
                } else if let Some(hit) = self.operator.saw_hit()? {
                    return Ok(hit);
                }
            }
        })?;
        Ok(Aim { speed_mm_s, nozzle_mm })
    }

    /// An empty belt shows no speed, so it takes a fruit or two for a new one to be measured.
    fn steady_speed(&mut self, at_mm: f64, other_mm_s: Option<f64>) -> Result<f64> {
        let mut last_mm_s = f64::INFINITY;
        loop {
            let speed_mm_s = self.shoot(at_mm)?;
            match other_mm_s.filter(|&other| !sweep::are_far_apart(speed_mm_s, other)) {
                Some(other) => {
                    self.operator.tell(&format!("{speed_mm_s:.0} mm/s is too near the first, {other:.0}."))?
                }
                None if is_same_speed(speed_mm_s, last_mm_s) => return Ok(speed_mm_s),
                None => self.operator.tell(&format!("The belt runs at {speed_mm_s:.0} mm/s."))?,
            }
            last_mm_s = speed_mm_s;
        }
    }

    /// Fires at the next fruit in the lane as if the nozzle were at `at_mm`, and gives the belt's speed.
    fn shoot(&mut self, at_mm: f64) -> Result<f64> {
        let Nozzle { lane, exit, output, .. } = self.nozzle;
        let mut armed = self.config.clone();
        armed.rules.push(RuleConfig { to: exit, ..RuleConfig::default() });
        armed.lanes.iter_mut().filter(|lane| lane.output == output).for_each(|lane| lane.nozzle_mm = at_mm);
        armed.exits.iter_mut().filter(|exit| exit.output == output).for_each(|exit| exit.nozzle_mm = at_mm);
        self.daemon.reload(armed)?;
        self.counted.try_iter().for_each(drop);
        self.operator.tell(&format!("Lay one fruit in lane {}. Trying {at_mm:.0} mm...", lane + 1))?;
        loop {
            self.state()?;
            let Ok(record) = self.counted.recv_timeout(Duration::from_millis(100)) else { continue };
            match record.fate {
                _ if record.lane != Some(lane) => self.operator.tell("That was not in the lane. Lay another.")?,
                Fate::Rejected => break,
                Fate::Missed(Miss::Late) => {
                    self.operator.tell("The pulse was too late: slow the belt. Lay another.")?
                }
                _ => self.operator.tell("That fruit got no pulse. Lay another.")?,
            }
        }
        self.daemon.reload(self.config.clone())?;
        Ok(self.daemon.status().belt_speed_mm_s)
    }
}
