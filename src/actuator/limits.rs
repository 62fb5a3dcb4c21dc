//! What each valve may do, and what each kind of board cannot.

use std::time::Duration;

use super::outputs::Outputs;
use super::{Wiring, lcus, modbus, pulse};
use crate::config::{ActuatorConfig, Config, Protocol, USUAL_GAP, from_ms};

const USUAL_SHORTEST: Duration = Duration::from_millis(5);
const USUAL_LONGEST: Duration = Duration::from_secs(2);
const BOARD_PLAY: Duration = Duration::from_micros(500);
/// From rest, a valve may work without a break for its duty's share of this.
const DUTY_CYCLE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub shortest: Duration,
    pub gap: Duration,
    pub longest: Duration,
    /// The share of time that it may be open, in the long run.
    pub duty: f64,
    /// How long it may work without a break, from rest, before the duty holds it back.
    pub burst: Duration,
    /// The longest that its "off" may have to wait for the wire. Plans keep this far inside the limits.
    pub reserve: Duration,
    /// Planned gaps are this much longer than the shortest, or a board's rounding would put each pulse later.
    pub play: Duration,
}

impl Limits {
    pub fn of(config: &Config, output: u8) -> Self {
        let (actuator, pulse) = (&config.actuator, config.pulse_length(output));
        let outputs = Wiring::of(config).outputs();
        let command = if actuator.protocol == Protocol::Pulse { Duration::ZERO } else { command_time(actuator) };
        let reserve = match actuator.protocol {
            Protocol::Modbus => modbus::longest_wait(actuator, outputs),
            _ => command * outputs.iter().count() as u32,
        };
        let duty = actuator.max_duty_percent / 100.0;
        Self {
            shortest: actuator.min_pulse_ms.map_or(USUAL_SHORTEST.min(pulse), from_ms),
            gap: actuator.min_gap_ms.map_or(USUAL_GAP.min(pulse / 3), from_ms).max(command),
            longest: actuator.max_on_ms.map_or(USUAL_LONGEST.max(4 * pulse).max(pulse + 2 * reserve), from_ms),
            duty,
            burst: DUTY_CYCLE.mul_f64(duty).max(pulse + 2 * reserve),
            reserve,
            play: if actuator.protocol == Protocol::Pulse { BOARD_PLAY } else { Duration::ZERO },
        }
    }
}

/// How long one command holds the wire.
pub fn command_time(actuator: &ActuatorConfig) -> Duration {
    match actuator.protocol {
        Protocol::None => Duration::ZERO,
        Protocol::Lcus => actuator.byte_time() * lcus::FRAME_BYTES as u32,
        Protocol::Modbus => modbus::write_time(actuator, Outputs::only(1) | Outputs::only(2)),
        Protocol::Pulse => actuator.byte_time() * pulse::frame::BYTES as u32,
    }
}

/// What this board cannot do, each with its remedy.
pub fn objections(config: &Config) -> Vec<String> {
    let (actuator, mut found) = (&config.actuator, Vec::new());
    let (protocol, baud, command) = (actuator.protocol, actuator.baud(), command_time(actuator));
    if config.uses_encoder() {
        let remedy = match protocol {
            Protocol::Lcus => Some("an LCUS board has none, so use a \"modbus\" or \"pulse\" board"),
            Protocol::Modbus if actuator.modbus_count_register.is_none() => Some("set actuator.modbus_count_register"),
            Protocol::None | Protocol::Modbus | Protocol::Pulse => None,
        };
        found.extend(remedy.map(|remedy| format!("belt.speed = \"encoder\" needs the board's count: {remedy}")));
    }
    match protocol {
        Protocol::None => return found,
        Protocol::Lcus => found.extend(config.plc.inputs().map(|(key, _)| {
            format!("{key} cannot be read, as an LCUS board has no inputs: use a \"modbus\" or \"pulse\" board")
        })),
        Protocol::Pulse if command > pulse::SLOWEST_FRAME => {
            found.push(format!("{baud} baud is too slow for a pulse board's heartbeat: raise actuator.baud"));
        }
        Protocol::Modbus | Protocol::Pulse => {}
    }
    let shortest = config.valve_outputs().min_by_key(|&output| config.pulse_length(output));
    if let Some(output) = shortest.filter(|&output| config.pulse_length(output) < command)
        && protocol != Protocol::Pulse
    {
        found.push(format!(
            "the {:?} pulse of output {output} is shorter than the {command:.1?} that one command takes at {baud} baud: \
             lengthen pulse_ms, raise actuator.baud, or use a \"pulse\" board",
            config.pulse_length(output)
        ));
    }
    found.extend(config.valve_outputs().find_map(|output| {
        let Limits { longest, reserve, .. } = Limits::of(config, output);
        let needed = config.pulse_length(output) + reserve;
        (needed > longest).then(|| {
            format!(
                "an \"off\" may wait {reserve:.1?} for the wire at {baud} baud, so output {output} cannot keep to \
                 actuator.max_on_ms: raise it to {}, or raise actuator.baud",
                needed.as_millis() + 1
            )
        })
    }));
    found
}
