//! The real daemon against libmodbus, through a cable that can fail.

use std::io::{ErrorKind, Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serialport::{SerialPort, TTYPort};

use super::rig::{Peer, Sorter, built, wait_for};
use crate::support::real_time;

const BOARD: &str = "actuator.protocol=modbus actuator.baud=115200 actuator.pulse_ms=200 actuator.modbus_unit=7
    actuator.modbus_first_coil=16 actuator.modbus_first_input=32";
/// Outputs 1 and 2 are valves, 8 is the healthy output, and the rest are someone else's.
const VALVES: i64 = 0b11;
const HEALTHY: i64 = 1 << 7;
const OTHERS: i64 = 0b0111_1100;

#[derive(Default)]
struct Cable {
    is_cut: AtomicBool,
    /// The last byte of each reply, which is of its CRC, has a bit flipped.
    is_noisy: AtomicBool,
}

struct Module {
    server: Peer,
    cable: Arc<Cable>,
    slaves: [TTYPort; 2],
    _alone: MutexGuard<'static, ()>,
}

impl Module {
    fn start() -> Self {
        let (alone, cable) = (real_time(), Arc::<Cable>::default());
        let [(host, host_slave), (module, module_slave)] = [(); 2].map(|()| TTYPort::pair().unwrap());
        for (from, to, is_reply) in [(&host, &module, false), (&module, &host, true)] {
            let (mut from, mut to, cable) =
                (from.try_clone_native().unwrap(), to.try_clone_native().unwrap(), cable.clone());
            thread::spawn(move || {
                let mut bytes = [0; 256];
                loop {
                    match from.read(&mut bytes) {
                        Ok(count @ 1..) if !cable.is_cut.load(Ordering::Relaxed) => {
                            bytes[count - 1] ^= u8::from(is_reply && cable.is_noisy.load(Ordering::Relaxed));
                            drop(to.write_all(&bytes[..count]));
                        }
                        Err(error) if error.kind() != ErrorKind::TimedOut => return,
                        _ => {}
                    }
                }
            });
        }
        let server = Peer::start(Command::new(built("modbus_server")).arg(module_slave.name().unwrap()));
        wait_for("the server", || server.last("coils"));
        Self { server, cable, slaves: [host_slave, module_slave], _alone: alone }
    }

    fn sorter(&self, settings: &str) -> Sorter {
        Sorter::start(self.slaves[0].name().unwrap().as_ref(), &format!("{BOARD} {settings}"))
    }

    #[track_caller]
    fn shows(&self, mask: i64, coils: i64) {
        wait_for("the coils", || self.server.last("coils").filter(|it| it.1 & mask == coils));
    }

    fn open_valve(&self, sorter: &Sorter) {
        let client = sorter.client();
        wait_for("a pulse by hand", || client.fire(1, Duration::from_secs(30)).ok());
        self.shows(1, 1);
    }
}

#[test]
#[ignore = "needs libmodbus: .ci/checks/boards"]
fn coils_inputs_and_a_count() {
    let mut module = Module::start();
    let mut sorter = module.sorter(
        "plc.healthy_output=8 plc.heartbeat_ms=200 plc.run_enable_input=1 plc.air_pressure_input=8 belt.speed=encoder
        encoder.mm_per_count=0.08 actuator.modbus_count_register=48 actuator.modbus_count_table=input
        actuator.max_on_ms=40000",
    );
    sorter.reports("air pressure is low");
    module.shows(0xFF, OTHERS);
    module.server.set_inputs(0b1000_0001);
    sorter.rejects(4);
    assert!(module.server.events().iter().skip(1).any(|event| event.2 & VALVES == VALVES));
    for level in [HEALTHY, 0, HEALTHY] {
        module.shows(HEALTHY, level);
    }
    sorter.reaches("a count past its wrap", |status| status["board"]["encoder_count"].as_u64() < Some(1 << 20));

    module.open_valve(&sorter);
    module.server.set_inputs(0b1000_0000);
    sorter.reports("run-enable input is off");
    module.shows(0xFF, OTHERS);
    assert!(sorter.client().fire(1, Duration::from_millis(50)).is_err());
    module.server.set_inputs(0b1000_0001);
    module.open_valve(&sorter);
    assert!(sorter.end(Signal::TERM));
    module.shows(0xFF, OTHERS);
    assert!(module.server.events().iter().all(|event| event.2 & OTHERS == OTHERS));
}

#[test]
#[ignore = "needs libmodbus: .ci/checks/boards"]
fn bad_checksums_and_silence_are_faults_that_end_with_the_valves_off() {
    let module = Module::start();
    let sorter = module.sorter("actuator.max_on_ms=40000 actuator.max_duty_percent=100");
    for (failure, cause) in [(&module.cable.is_noisy, "bad checksums"), (&module.cable.is_cut, "does not answer")] {
        module.open_valve(&sorter);
        failure.store(true, Ordering::Relaxed);
        sorter.reports(cause);
        assert!(sorter.client().fire(2, Duration::from_millis(50)).is_err());
        failure.store(false, Ordering::Relaxed);
        module.shows(VALVES, 0);
        sorter.rejects(1);
    }
}

#[test]
#[ignore = "needs libmodbus: .ci/checks/boards"]
fn exceptions_name_the_key_to_change() {
    let module = Module::start();
    let cases = [
        (
            "actuator.modbus_first_coil=23",
            "function 0F with exception 2, illegal address: check actuator.modbus_first_coil",
        ),
        (
            "plc.belt_running_input=9",
            "function 02 with exception 2, illegal address: check actuator.modbus_first_input",
        ),
        (
            "actuator.modbus_count_register=48",
            "function 03 with exception 2, illegal address: check actuator.modbus_count",
        ),
    ];
    for (setting, cause) in cases {
        let mut sorter = module.sorter(setting);
        sorter.reports(cause);
        assert!(sorter.end(Signal::TERM));
    }
}
