//! The sections that describe the board, its valves and its signals.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError, SpeedSource};

/// Outputs, and inputs too, are numbered from 1 to this.
pub const MAX_OUTPUTS: usize = 64;
/// The most that `min_gap_ms` is by default.
pub const USUAL_GAP: Duration = Duration::from_millis(10);
const TERMINAL: Kind = Kind::Whole(1, MAX_OUTPUTS as i64);

pub(super) const KEYS: Keys = &[
    ("actuator.protocol", Kind::Choice(&["none", "lcus", "modbus", "pulse"])),
    ("actuator.port", Kind::Path),
    ("actuator.baud", Kind::Whole(50, 12_000_000)),
    ("actuator.parity", Kind::Choice(&["none", "even", "odd"])),
    ("actuator.lag_ms", Kind::Number(0.0, 5000.0)),
    ("actuator.pulse_ms", Kind::Number(1.0, 5000.0)),
    ("actuator.min_pulse_ms", Kind::Number(0.0, 5000.0)),
    ("actuator.min_gap_ms", Kind::Number(0.0, 5000.0)),
    ("actuator.max_on_ms", Kind::Number(1.0, 60_000.0)),
    ("actuator.max_duty_percent", Kind::Number(1.0, 100.0)),
    ("actuator.repeat_off_ms", Kind::Number(0.0, 60_000.0)),
    ("actuator.modbus_unit", Kind::Whole(1, 255)),
    ("actuator.modbus_first_coil", Kind::Whole(0, 65_472)),
    ("actuator.modbus_first_input", Kind::Whole(0, 65_472)),
    ("actuator.modbus_reply_ms", Kind::Number(0.0, 200.0)),
    ("actuator.modbus_count_register", Kind::Whole(0, 65_534)),
    ("actuator.modbus_count_table", Kind::Choice(&["holding", "input"])),
    ("actuator.modbus_count_words", Kind::Choice(&["high_low", "low_high", "single"])),
    ("plc.healthy_output", TERMINAL),
    ("plc.heartbeat_ms", Kind::Number(100.0, 60_000.0)),
    ("plc.run_enable_input", TERMINAL),
    ("plc.air_pressure_input", TERMINAL),
    ("plc.belt_running_input", TERMINAL),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// A dry run: no port is opened
    None,
    /// An LCUS (CH340) relay board
    Lcus,
    /// A Modbus RTU output module or PLC
    Modbus,
    /// A board that times its own pulses, such as an Arduino with culler's firmware
    Pulse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parity {
    None,
    Even,
    Odd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegisterTable {
    Holding,
    Input,
}

/// How a count lies in 16-bit registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CountWords {
    HighLow,
    LowHigh,
    Single,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActuatorConfig {
    pub protocol: Protocol,
    pub port: Option<PathBuf>,
    /// By default 115200 for `pulse`, else 9600.
    pub baud: Option<u32>,
    /// With 8 data bits and 1 stop bit.
    pub parity: Parity,
    /// From command to air, the time on the wire included.
    pub lag_ms: f64,
    /// Centred on the fruit's centre passing the nozzle.
    pub pulse_ms: f64,
    /// No valve opens for less. By default 5, or the pulse's length if that is less.
    pub min_pulse_ms: Option<f64>,
    /// No valve closes for less: pulses that are closer merge. By default 10, or a third of the pulse if that is less.
    pub min_gap_ms: Option<f64>,
    /// No valve stays open for longer, however many pulses merge. By default 2000, or four pulses if that is more.
    pub max_on_ms: Option<f64>,
    /// The most that a valve is open in the long run. From rest, it may work without a break for this share of a minute.
    pub max_duty_percent: f64,
    /// How often an LCUS board, which never replies, is told again that its idle outputs are off. 0 is never.
    pub repeat_off_ms: f64,
    /// The board's address on the bus.
    pub modbus_unit: u8,
    /// The address of the coil that is output 1, counted from 0.
    pub modbus_first_coil: u16,
    /// The address of the discrete input that is input 1, counted from 0.
    pub modbus_first_input: u16,
    /// The longest that the board thinks before it replies.
    pub modbus_reply_ms: f64,
    /// The address of the encoder's count, counted from 0.
    pub modbus_count_register: Option<u16>,
    /// Whether that is a holding register (function 03) or an input register (04).
    pub modbus_count_table: RegisterTable,
    /// A 32-bit count with its high or its low word first, or a single 16-bit register.
    pub modbus_count_words: CountWords,
    /// Set by [`Config::make_dry_run`]: the board is read, and nothing fires.
    #[serde(skip)]
    pub only_reads: bool,
}

impl Default for ActuatorConfig {
    fn default() -> Self {
        Self {
            protocol: Protocol::None,
            port: None,
            baud: None,
            parity: Parity::None,
            lag_ms: 0.0,
            pulse_ms: 30.0,
            min_pulse_ms: None,
            min_gap_ms: None,
            max_on_ms: None,
            max_duty_percent: 80.0,
            repeat_off_ms: 500.0,
            modbus_unit: 1,
            modbus_first_coil: 0,
            modbus_first_input: 0,
            modbus_reply_ms: 3.0,
            modbus_count_register: None,
            modbus_count_table: RegisterTable::Holding,
            modbus_count_words: CountWords::HighLow,
            only_reads: false,
        }
    }
}

pub(crate) fn from_ms(ms: f64) -> Duration {
    Duration::from_secs_f64(ms / 1000.0)
}

impl ActuatorConfig {
    pub fn baud(&self) -> u32 {
        self.baud.unwrap_or(if self.protocol == Protocol::Pulse { 115_200 } else { 9600 })
    }

    pub fn is_dry_run(&self) -> bool {
        self.protocol == Protocol::None || self.only_reads
    }

    /// With its start, parity and stop bits.
    pub fn byte_time(&self) -> Duration {
        Duration::from_secs(if self.parity == Parity::None { 10 } else { 11 }) / self.baud()
    }

    /// How long before its start the line hands a pulse over: in time to merge it with the one before, and to keep
    /// the wire free for it.
    pub fn notice(&self) -> Duration {
        let (gap, command) = (self.min_gap_ms.map_or(USUAL_GAP, from_ms), crate::actuator::command_time(self));
        let for_scheduling = Duration::from_millis(10);
        for_scheduling + if self.protocol == Protocol::Pulse { gap + 12 * command } else { gap.max(command) }
    }
}

/// The signals to and from the rest of the line, by the board's terminals, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlcConfig {
    /// Given only while fruit is really being sorted: steady on a `pulse` board, and toggling on the others.
    pub healthy_output: Option<u8>,
    /// The time between two changes of a healthy output that toggles.
    pub heartbeat_ms: f64,
    /// Nothing fires while it is off, or cannot be read.
    pub run_enable_input: Option<u8>,
    /// On while there is enough air. Off for half a second, it faults the line.
    pub air_pressure_input: Option<u8>,
    /// On while the belt runs.
    pub belt_running_input: Option<u8>,
}

impl Default for PlcConfig {
    fn default() -> Self {
        Self {
            healthy_output: None,
            heartbeat_ms: 1000.0,
            run_enable_input: None,
            air_pressure_input: None,
            belt_running_input: None,
        }
    }
}

impl PlcConfig {
    /// The inputs that are wired, each with its key.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, u8)> {
        let inputs = [
            ("plc.run_enable_input", self.run_enable_input),
            ("plc.air_pressure_input", self.air_pressure_input),
            ("plc.belt_running_input", self.belt_running_input),
        ];
        inputs.into_iter().filter_map(|(key, input)| Some((key, input?)))
    }
}

impl Config {
    /// Nothing will fire. The board is opened only if the belt cannot be followed without it.
    pub fn make_dry_run(&mut self) {
        if self.uses_encoder() || self.plc.belt_running_input.is_some() {
            self.actuator.only_reads = true;
        } else {
            self.actuator.protocol = Protocol::None;
        }
    }

    pub(crate) fn uses_encoder(&self) -> bool {
        self.belt.speed == SpeedSource::Encoder
    }

    pub(crate) fn pulse_length(&self, output: u8) -> Duration {
        from_ms(self.pulse_ms(output))
    }
}

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let actuator = &config.actuator;
    let refuse = |keys: &[&str], message: &str| Err(reader.blame(keys, message));
    if actuator.protocol != Protocol::None && actuator.port.is_none() {
        return refuse(&["actuator.protocol"], "a board needs actuator.port, such as \"/dev/ttyUSB0\"");
    }
    if actuator.port.is_some() && !reader.is_set("actuator.protocol") {
        return refuse(&["actuator.port"], "a port needs actuator.protocol: name the board, or \"none\" for a dry run");
    }
    for output in config.valve_outputs() {
        let pulse = config.pulse_length(output);
        let beyond = |key, side| {
            refuse(&[key], &format!("{key} is {side} the {pulse:?} pulse of output {output}: change one of them"))
        };
        if actuator.min_pulse_ms.is_some_and(|ms| from_ms(ms) > pulse) {
            return beyond("actuator.min_pulse_ms", "over");
        }
        if actuator.max_on_ms.is_some_and(|ms| from_ms(ms) < pulse) {
            return beyond("actuator.max_on_ms", "under");
        }
        if config.plc.healthy_output == Some(output) {
            let message = format!("output {output} drives a valve: give plc.healthy_output one of its own");
            return refuse(&["plc.healthy_output"], &message);
        }
    }
    Ok(())
}
