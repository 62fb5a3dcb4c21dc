//! Why a USB serial adapter that is plugged in has no tty.

use std::fs;
use std::path::{Path, PathBuf};

/// By vendor: the chip, and the kernel module that drives it.
const ADAPTERS: [(&str, &str, &str); 5] = [
    ("1a86", "CH340", "ch341"),
    ("0403", "FTDI", "ftdi_sio"),
    ("10c4", "CP210x", "cp210x"),
    ("067b", "PL2303", "pl2303"),
    ("2341", "Arduino", "cdc_acm"),
];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// The cause and the remedy for a port that is not there. `root` holds `sys`, `proc` and `dev`.
pub fn explain_missing_port(root: &Path) -> String {
    let has_tty = |device: &Path| {
        let mut below =
            entries(device).filter(|child| name(child).contains(':')).flat_map(|interface| entries(&interface));
        below.any(|child| name(&child).starts_with("tty"))
    };
    let stranded = entries(&root.join("sys/bus/usb/devices")).filter(|device| !has_tty(device)).find_map(|device| {
        let vendor = fs::read_to_string(device.join("idVendor")).ok()?;
        ADAPTERS.into_iter().find(|adapter| adapter.0 == vendor.trim())
    });
    let is_brltty = |process: PathBuf| fs::read_to_string(process.join("comm")).is_ok_and(|it| it.contains("brltty"));
    let mut ports: Vec<_> = entries(&root.join("dev/serial/by-path")).map(|port| name(&port)).collect();
    ports.sort();
    match stranded {
        Some((_, chip, _)) if entries(&root.join("proc")).any(is_brltty) => format!(
            "a {chip} adapter is plugged in, but brltty has taken it for a braille display: \
             run `sudo apt remove brltty`, and plug it in again"
        ),
        Some((_, chip, module)) if !root.join("sys/module").join(module).exists() => format!(
            "a {chip} adapter is plugged in, but its driver is not loaded: run `sudo modprobe {module}`, \
             and if this kernel lacks that module, build it or use another adapter"
        ),
        Some((_, chip, _)) => format!(
            "a {chip} adapter is plugged in, but has no tty: plug it in again, and if `sudo dmesg` names brltty, \
             run `sudo apt remove brltty`"
        ),
        None if ports.is_empty() => "no USB serial adapter is plugged in: check its cable and its power".into(),
        None => format!("set actuator.port to one of those in /dev/serial/by-path: {}", ports.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_each_cause() {
        let root = tempfile::tempdir().unwrap();
        for (file, content, cause) in [
            ("sys/bus/usb/devices/1-1/idVendor", "046d\n", "no USB serial adapter is plugged in"),
            ("sys/bus/usb/devices/1-2/idVendor", "1a86\n", "sudo modprobe ch341"),
            ("sys/module/ch341/refcnt", "0\n", "has no tty"),
            ("proc/412/comm", "brltty\n", "brltty has taken it"),
            ("dev/serial/by-path/usb-0:2:1.0-port0", "", "brltty has taken it"),
            ("sys/bus/usb/devices/1-2/1-2:1.0/ttyUSB1/uevent", "", "by-path: usb-0:2:1.0-port0"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
            let explanation = explain_missing_port(root.path());
            assert!(explanation.contains(cause), "{explanation}");
        }
    }
}
