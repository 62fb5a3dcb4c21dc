//! Checks on values that are each allowed, but cannot hold together.

use super::reader::Reader;
use super::{CameraFormat, CameraSource, Config, ConfigError, Protocol};

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let Config { camera, actuator, budget, .. } = config;
    let refuse = |keys: &[&str], message: &str| Err(reader.blame(keys, message));
    match camera.source {
        CameraSource::Pipe if camera.command.is_empty() => {
            return refuse(
                &["camera.source"],
                "a \"pipe\" camera needs camera.command, the program that writes frames",
            );
        }
        CameraSource::Files if camera.path.is_none() => {
            return refuse(&["camera.source"], "a \"files\" camera needs camera.path, the folder of pictures");
        }
        _ => {}
    }
    let shares_colour = matches!(camera.format, CameraFormat::Yuyv | CameraFormat::Uyvy | CameraFormat::Nv12);
    if camera.source != CameraSource::Files {
        if shares_colour && camera.width % 2 == 1 {
            return refuse(&["camera.width"], "camera.width must be even in this camera.format");
        }
        if camera.format == CameraFormat::Nv12 && camera.height % 2 == 1 {
            return refuse(&["camera.height"], "camera.height must be even in this camera.format");
        }
    }
    if actuator.protocol != Protocol::None && actuator.port.is_none() {
        return refuse(&["actuator.protocol"], "a board needs actuator.port, such as \"/dev/ttyUSB0\"");
    }
    if actuator.port.is_some() && !reader.is_set("actuator.protocol") {
        return refuse(&["actuator.port"], "a port needs actuator.protocol: name the board, or \"none\" for a dry run");
    }
    // The default warning level gives way to a tighter limit.
    if budget.warn_ms > budget.limit_ms && reader.is_set("budget.warn_ms") {
        let message = format!("budget.warn_ms must be at most limit_ms, {}, not {}", budget.limit_ms, budget.warn_ms);
        return refuse(&["budget.warn_ms"], &message);
    }
    check_lanes(config, reader)
}

fn check_lanes(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let across_px = if config.belt.direction.is_horizontal() { config.camera.height } else { config.camera.width };
    let across_mm = f64::from(across_px) * config.belt.mm_per_px;
    for (lane, number) in config.lanes.iter().zip(1..) {
        let refuse = |key: &str, message: String| {
            let heading = format!("lane.{number}");
            Err(reader.blame(&[&format!("{heading}.{key}"), &heading], format!("lane {number}: {message}")))
        };
        let (from_mm, to_mm) = (lane.from_mm, lane.to_mm);
        if to_mm <= from_mm {
            return refuse("to_mm", format!("to_mm must be over from_mm, {from_mm}, not {to_mm}"));
        }
        if from_mm >= across_mm {
            let reason = format!("the picture spans {across_px} px at belt.mm_per_px = {}", config.belt.mm_per_px);
            return refuse("from_mm", format!("from_mm must be under {across_mm}, not {from_mm}: {reason}"));
        }
        for (other, earlier) in config.lanes.iter().zip(1..number) {
            if from_mm < other.to_mm && other.from_mm < to_mm {
                let span = format!("from_mm = {} to to_mm = {}", other.from_mm, other.to_mm.min(across_mm));
                return refuse("from_mm", format!("it overlaps lane {earlier}, which spans {span}"));
            }
            if lane.output == other.output {
                return refuse(
                    "output",
                    format!("output {} is taken by lane {earlier}: give each its own", lane.output),
                );
            }
        }
    }
    Ok(())
}
