//! What can be wrong with a board, and what to do about it.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use crate::config::{ActuatorConfig, Protocol};

/// What is wrong with a board whose port works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Silent,
    Garbled,
    Exception { function: u8, code: u8 },
    Version(u8),
    TooSmall { outputs: u8, inputs: u8 },
    Refused,
}

#[derive(Clone, Debug)]
pub enum Fault {
    Port(Arc<io::Error>),
    Board(Trouble),
    /// The board takes commands, but its inputs or its count have stopped coming.
    Unread(Option<Trouble>),
}

impl Fault {
    /// The cause and the remedy.
    pub fn explain(&self, config: &ActuatorConfig) -> String {
        let (port, baud) = (config.port.as_deref().unwrap_or("the port".as_ref()).display(), config.baud());
        let settings = match config.protocol {
            Protocol::Modbus => "actuator.baud, parity and modbus_unit, and that A and B are not swapped",
            _ => "actuator.baud, and that it runs the pulse firmware",
        };
        let trouble = match self {
            Self::Port(error) if error.kind() == ErrorKind::ResourceBusy => {
                return format!("cannot use {port}: another program has it: stop that one, or change actuator.port");
            }
            Self::Port(error) => {
                let remedy = "check the cable, actuator.port, and that this user is in the dialout group";
                return format!("cannot use {port}: {error}: {remedy}");
            }
            Self::Unread(None) => {
                return format!(
                    "at {baud} baud the valves leave no time to read the board on {port}: raise actuator.baud"
                );
            }
            Self::Board(trouble) | Self::Unread(Some(trouble)) => *trouble,
        };
        let cause = match trouble {
            Trouble::Silent => format!("does not answer at {baud} baud: check its power, {settings}"),
            Trouble::Garbled => format!("answers with bad checksums at {baud} baud: check the cable, {settings}"),
            Trouble::Exception { function, code } => {
                let meaning = match code {
                    1 => "illegal function",
                    2 => "illegal address",
                    3 => "illegal value",
                    5 | 6 => "busy",
                    _ => "device failure",
                };
                let keys = match function {
                    2 => "actuator.modbus_first_input and the inputs under [plc]",
                    3 | 4 => "actuator.modbus_count_register and modbus_count_table",
                    _ => "actuator.modbus_first_coil and the outputs",
                };
                format!(
                    "answers function {function:02X} with exception {code}, {meaning}: check {keys} against its manual"
                )
            }
            Trouble::Version(version) => format!("speaks version {version} of the pulse protocol: flash it again"),
            Trouble::TooSmall { outputs, inputs } => {
                format!(
                    "has only {outputs} outputs and {inputs} inputs: use lower numbers for the lanes and under [plc]"
                )
            }
            Trouble::Refused => "refuses its settings: check its program against docs/pulse-protocol.md".into(),
        };
        format!("the board on {port} {cause}")
    }
}
