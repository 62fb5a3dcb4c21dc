//! The actuator on real pseudo-terminals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use culler::actuator::emulator::{Blast, VirtualBoard};
use culler::actuator::{self, Actuator};
use culler::config::{Config, Protocol};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, Action};
use serialport::{SerialPort, TTYPort};

use super::rig::wait_for;

const BOARDS: [Protocol; 3] = [Protocol::Lcus, Protocol::Modbus, Protocol::Pulse];

/// Returns what the board did, which must end with everything off.
fn with_board(protocol: Protocol, work: impl FnOnce(&VirtualBoard, Config)) -> Vec<Blast> {
    let (board, has_ended, mut config) =
        (VirtualBoard::new(protocol).unwrap(), AtomicBool::new(false), Config::default());
    board.connect(&mut config);
    thread::scope(|scope| {
        let listener = scope.spawn(|| board.listen(&has_ended));
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&board, config)));
        has_ended.store(true, Ordering::Release);
        worked.unwrap();
        listener.join().unwrap().unwrap()
    })
}

fn poll_until(actuator: &mut Actuator, what: &str, is_done: impl Fn(&mut Actuator) -> bool) {
    wait_for(what, || {
        actuator.poll(Instant::now());
        is_done(actuator).then_some(())
    });
}

#[test]
fn one_pulse_without_a_daemon_obeys_run_enable_and_a_probe_fires_nothing() {
    for protocol in [Protocol::Modbus, Protocol::Pulse] {
        let blasts = with_board(protocol, |board, mut config| {
            config.plc.run_enable_input = Some(2);
            board.emulator().pins.encoder = Box::new(|_| 77);
            let probe = actuator::probe(&config).unwrap();
            assert_eq!(
                (probe.has_answered, probe.inputs.run_enable, probe.encoder_count),
                (true, Some(false), Some(77))
            );
            let refusal = actuator::fire_once(&config, 1, Duration::from_millis(300)).unwrap_err();
            assert!(refusal.to_string().contains("run-enable input is off"), "{refusal}");
            assert!(board.emulator().pins.is_all_off());
            board.emulator().pins.inputs = 0b10;
            // A host that is held up for long loses its pulse, and says so.
            wait_for("a pulse", || actuator::fire_once(&config, 1, Duration::from_millis(300)).ok());
        });
        assert!(!blasts.is_empty() && blasts.iter().all(|blast| blast.output == 1));
    }
}

#[test]
fn outputs_that_were_left_on_are_switched_off() {
    for protocol in [Protocol::Lcus, Protocol::Modbus] {
        let blasts = with_board(protocol, |board, mut config| {
            (config.plc.healthy_output, config.plc.run_enable_input) = (Some(4), Some(60));
            [0, 3].into_iter().for_each(|index| board.emulator().pins.on_since[index] = Some(Instant::now()));
            actuator::switch_all_off(&config).unwrap();
        });
        assert_eq!(blasts.len(), 2);
    }
}

#[test]
fn a_port_has_one_owner_at_a_time() {
    with_board(Protocol::Lcus, |_, config| {
        let mut owner = Actuator::new(Arc::new(config.clone()), Instant::now());
        poll_until(&mut owner, "the board", |it| it.is_ready());
        let refusal = actuator::probe(&config).unwrap_err();
        assert!(refusal.to_string().contains("another program has it"), "{refusal}");
        drop(owner);
        // A child that another test is starting holds a copy of the lock for a moment.
        wait_for("the port", || actuator::probe(&config).ok());
    });
}

#[test]
fn a_panic_in_mid_pulse_switches_everything_off() {
    for protocol in BOARDS {
        let blasts = with_board(protocol, |board, mut config| {
            config.actuator.max_on_ms = Some(60_000.0);
            let mut actuator = Actuator::new(Arc::new(config), Instant::now());
            poll_until(&mut actuator, "an open valve", |it| {
                if it.is_idle() {
                    let _ = it.fire_by_hand(1, Instant::now(), Duration::from_secs(40), Instant::now());
                }
                !board.emulator().pins.is_all_off()
            });
            let thread = thread::spawn(move || {
                let _held = actuator;
                panic!("on purpose");
            });
            assert!(thread.join().is_err());
        });
        assert!(!blasts.is_empty());
    }
}

#[test]
fn a_port_that_is_unplugged_or_takes_nothing_more_is_a_fault_and_never_blocks() {
    for protocol in BOARDS {
        for is_unplugged in [true, false] {
            let (master, slave) = TTYPort::pair().unwrap();
            let device =
                rustix::fs::open(slave.name().unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
                    .unwrap();
            let mut config = Config::default();
            (config.actuator.protocol, config.actuator.port) = (protocol, slave.name().map(Into::into));
            let mut actuator = Actuator::new(Arc::new(config), Instant::now());
            actuator.poll(Instant::now());
            let _held_open = if is_unplugged {
                drop(master);
                None
            } else {
                // Output is suspended, as it is on a device that has stopped taking bytes.
                termios::tcflow(&device, Action::OOff).unwrap();
                Some(master)
            };
            poll_until(&mut actuator, "a fault", |it| matches!(it.fault(), Some(actuator::Fault::Port(_))));
            actuator.close().unwrap();
        }
    }
}
