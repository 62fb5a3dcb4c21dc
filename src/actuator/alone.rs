//! Uses the board when no daemon does: for one pulse, for a look, or to switch everything off.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, anyhow, bail, ensure};
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::flag;

use super::{Actuator, Block, Fault, Inputs, port};
use crate::config::{Config, PlcConfig, Protocol};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Probe {
    /// False for a kind of board that never answers. One that should, and does not, is an error.
    pub has_answered: bool,
    pub inputs: Inputs,
    pub blocked: Option<Block>,
    pub encoder_count: Option<u32>,
    /// Each with its remedy.
    pub warnings: Vec<String>,
}

impl Actuator {
    fn run_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        loop {
            let wake_at = self.poll(Instant::now());
            if is_done(self) {
                return;
            }
            thread::sleep(wake_at - Instant::now());
        }
    }

    /// Returns once every output is off and the inputs have been read, or the board has failed.
    fn start(config: &Config) -> Self {
        let mut actuator = Self::new(Arc::new(config.clone()), Instant::now());
        actuator.set_washdown(crate::washdown::is_on(config));
        actuator.run_until(|actuator| !actuator.is_starting());
        actuator
    }

    fn working(self) -> Result<Self> {
        match self.fault() {
            Some(fault) => bail!("{}", fault.explain(&self.config.actuator)),
            None => Ok(self),
        }
    }
}

/// Opens the board, switches its outputs off, and reads it. It fires nothing.
pub fn probe(config: &Config) -> Result<Probe> {
    let mut actuator = Actuator::start(config).working()?;
    let has_answered = matches!(config.actuator.protocol, Protocol::Modbus | Protocol::Pulse);
    let latency_ms = config.actuator.port.as_deref().and_then(port::latency_ms).filter(|&ms| has_answered && ms > 1);
    let slow_adapter = latency_ms.map(|ms| {
        format!("the adapter holds replies back for {ms} ms: install culler's udev rules, and plug it in again")
    });
    let probe = Probe {
        has_answered,
        inputs: actuator.inputs(),
        blocked: actuator.block(),
        encoder_count: actuator.encoder().map(|reading| reading.count),
        warnings: slow_adapter.into_iter().collect(),
    };
    actuator.close().map(|()| probe)
}

/// Gives one pulse, within the valve's limits and the interlocks, and returns when it is over.
pub fn fire_once(config: &Config, output: u8, length: Duration) -> Result<()> {
    let mut actuator = Actuator::start(config);
    let signals = Caught::new()?;
    let now = Instant::now();
    actuator.fire_by_hand(output, now + config.actuator.notice(), length, now)?;
    let mut outcome = None;
    actuator.run_until(|actuator| {
        actuator.answers(|_, answer| outcome.replace(answer).is_none());
        signals.has_come() || (outcome.is_some() && actuator.is_idle())
    });
    let outcome = outcome.transpose().map_err(|miss| actuator.explain(miss));
    actuator.close()?;
    ensure!(!signals.has_come(), "interrupted: the output is off");
    outcome.map(drop)
}

/// Ctrl-C in mid-pulse would leave the valve open. While this lives, a signal to end or stop only sets a flag.
struct Caught(&'static Flags);

struct Flags {
    has_come: Arc<AtomicBool>,
    is_fatal: Arc<AtomicBool>,
}

impl Caught {
    fn new() -> Result<Self> {
        // A handler cannot be taken back, so there is one, which at other times does what the signal would have.
        static FLAGS: LazyLock<io::Result<Flags>> = LazyLock::new(|| {
            let flags = Flags { has_come: Arc::default(), is_fatal: Arc::default() };
            for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP] {
                flag::register_conditional_default(signal, flags.is_fatal.clone())?;
                flag::register(signal, flags.has_come.clone())?;
            }
            Ok(flags)
        });
        let flags = FLAGS.as_ref().map_err(|error| anyhow!("cannot catch signals: {error}"))?;
        flags.has_come.store(false, Ordering::SeqCst);
        flags.is_fatal.store(false, Ordering::SeqCst);
        Ok(Self(flags))
    }

    fn has_come(&self) -> bool {
        self.0.has_come.load(Ordering::SeqCst)
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        self.0.is_fatal.store(true, Ordering::SeqCst);
    }
}

/// It is an error unless that is known to have been done, or the board does it by itself.
pub fn switch_all_off(config: &Config) -> Result<()> {
    let mut config = config.clone();
    // Inputs that cannot be read are no reason to wait, or to fail.
    config.plc = PlcConfig { healthy_output: config.plc.healthy_output, ..Default::default() };
    config.actuator.modbus_count_register = None;
    let actuator = Actuator::start(&config);
    if config.actuator.protocol == Protocol::Pulse && matches!(actuator.fault(), Some(Fault::Board(_))) {
        return Ok(());
    }
    actuator.working()?.close()
}
