//! Boards and cables that fail, on every protocol.

use super::rig::{ANSWERING, BOARDS, Cable, Rig, config};
use super::*;

/// With output 3 open for a second more.
fn in_mid_pulse(protocol: Protocol) -> Rig {
    let mut config = config(protocol, &[1, 3]);
    config.actuator.pulse_ms = 1100.0;
    let mut rig = Rig::new(config);
    rig.fire(3);
    rig.run(100.0);
    assert!(rig.is_on(3));
    rig
}

#[test]
fn a_board_that_is_deaf_after_its_port_opens_is_not_ready_until_it_answers() {
    for protocol in ANSWERING {
        let mut rig = Rig::unopened(config(protocol, &[1]));
        rig.world().cable = Cable::Deaf;
        rig.run(2000.0);
        let early = rig.fire(1);
        assert!(rig.actuator.is_starting() && !rig.actuator.is_ready());
        rig.world().cable = Cable::Sound;
        rig.run(200.0);
        let later = rig.fire(1);
        rig.run(200.0);
        assert_eq!((rig.answer(&early), rig.answer(&later), rig.blasts(1).len()), (Err(Miss::Actuator), Ok(()), 1));
    }
}

#[test]
fn a_board_that_never_replies_is_switched_off_once_it_can_hear() {
    let mut rig = Rig::unopened(config(Protocol::Lcus, &[1]));
    let now = rig.now;
    rig.world().board.pins.on_since[0] = Some(now);
    rig.world().cable = Cable::Deaf;
    rig.run(2000.0);
    rig.world().cable = Cable::Sound;
    rig.run(510.0);
    assert!(!rig.is_on(1));
}

#[test]
fn a_board_that_stays_deaf_is_a_fault() {
    for protocol in ANSWERING {
        let mut rig = Rig::unopened(config(protocol, &[1]));
        rig.world().cable = Cable::Deaf;
        for _ in 0..8 {
            rig.run(3700.0);
            assert!(rig.fault().contains("does not answer at 115200 baud"), "{}", rig.fault());
        }
    }
}

#[test]
fn silence_or_bad_checksums_are_a_fault_within_a_second_and_close_the_valve() {
    for (cable, cause) in [(Cable::Mute, "does not answer"), (Cable::Noisy, "bad checksums")] {
        for protocol in ANSWERING {
            let mut rig = in_mid_pulse(protocol);
            rig.world().cable = cable;
            let unheard = rig.fire(1);
            rig.run(950.0);
            assert!(rig.fault().contains(cause), "{protocol:?}: {}", rig.fault());
            assert!(rig.world().board.pins.is_all_off());
            assert_eq!(rig.answer(&unheard), Err(Miss::Actuator));
            rig.world().cable = Cable::Sound;
            rig.run(400.0);
            assert!(rig.actuator.is_ready() && rig.actuator.fault().is_none());
        }
    }
}

#[test]
fn a_port_that_vanishes_in_mid_pulse_comes_back_with_everything_off_and_nothing_replayed() {
    for protocol in BOARDS {
        let mut rig = in_mid_pulse(protocol);
        let waiting = rig.fire(1);
        rig.world().cable = Cable::Unplugged;
        rig.run(100.0);
        assert!(rig.fault().contains("cannot use port: unplugged"));
        let meanwhile = rig.fire(1);
        rig.world().cable = Cable::Sound;
        rig.run(250.0);
        assert!(rig.world().board.pins.is_all_off() && rig.actuator.fault().is_none(), "{protocol:?}");
        rig.run(2000.0);
        assert_eq!([rig.answer(&waiting), rig.answer(&meanwhile)], [Err(Miss::Actuator); 2]);
        assert_eq!((rig.blasts(1).len(), rig.blasts(3).len()), (0, 1));
    }
}

#[test]
fn closing_ends_in_bounded_time_and_says_if_a_valve_may_be_open() {
    for cable in [Cable::Sound, Cable::Wedged, Cable::Unplugged] {
        for protocol in BOARDS {
            let mut rig = in_mid_pulse(protocol);
            rig.world().cable = cable;
            let started = rig.now;
            let closed = rig.close();
            assert!(rig.now - started < Duration::from_secs(1));
            rig.stall(250.0);
            assert_eq!(closed.is_err(), rig.is_on(3), "{protocol:?} {cable:?}");
            assert_eq!(rig.is_on(3), cable != Cable::Sound && protocol != Protocol::Pulse);
        }
    }
}

#[test]
fn what_a_wedged_port_holds_is_thrown_away() {
    for protocol in BOARDS {
        let mut config = config(protocol, &[1]);
        config.actuator.pulse_ms = 1000.0;
        let mut rig = Rig::new(config);
        rig.world().cable = Cable::Wedged;
        rig.fire(1);
        rig.run(250.0);
        assert!(rig.fault().contains("it has stopped sending"), "{protocol:?}");
        rig.run(1000.0);
        assert!(!rig.actuator.is_ready(), "{protocol:?}");
        rig.world().cable = Cable::Sound;
        rig.run(1000.0);
        assert!(rig.actuator.is_ready() && rig.blasts(1).is_empty() && !rig.is_on(1), "{protocol:?}");
    }
}

#[test]
fn a_pulse_board_drops_everything_when_the_host_stops_and_is_set_up_again() {
    let mut rig = in_mid_pulse(Protocol::Pulse);
    rig.stall(205.0);
    assert!(!rig.is_on(3));
    for restarts in [false, true] {
        if restarts {
            let now = rig.now;
            rig.world().restart_board(now);
        }
        rig.run(100.0);
        let pulse = rig.fire(1);
        rig.run(1200.0);
        assert_near(rig.blasts(1)[0].from, pulse.start_at, 0.3);
    }
}

#[test]
fn a_lost_order_is_sent_again_and_fires_once() {
    for cable in [Cable::Deaf, Cable::Mute] {
        let mut rig = Rig::new(config(Protocol::Pulse, &[1]));
        rig.world().cable = cable;
        let pulse = rig.fire(1);
        rig.run(5.0);
        rig.world().cable = Cable::Sound;
        rig.run(200.0);
        let [blast] = rig.blasts(1)[..] else { panic!("{cable:?}") };
        assert_near(blast.until, pulse.end_at, 0.3);
        assert_eq!(rig.answer(&pulse), Ok(()));
    }
}

#[test]
fn terminals_that_the_board_lacks_are_named() {
    let mut coil = config(Protocol::Modbus, &[1]);
    coil.actuator.modbus_first_coil = 100;
    let [mut modbus, mut pulse] = ANSWERING.map(|protocol| config(protocol, &[1]));
    (modbus.plc.run_enable_input, pulse.plc.run_enable_input) = (Some(17), Some(17));
    let cases = [
        (coil, "function 05 with exception 2, illegal address: check actuator.modbus_first_coil"),
        (modbus, "function 02 with exception 2"),
        (pulse, "has only 64 outputs and 16 inputs"),
    ];
    for (config, cause) in cases {
        let mut rig = Rig::unopened(config);
        rig.run(1200.0);
        let pulse = rig.fire(1);
        rig.run(100.0);
        assert!(rig.fault().contains(cause) && rig.answer(&pulse).is_err(), "{}", rig.fault());
    }
}

#[test]
fn a_lost_off_is_made_good_on_an_output_that_a_reload_has_taken_away() {
    for protocol in BOARDS {
        let mut rig = in_mid_pulse(protocol);
        rig.actuator.configure(Arc::new(config(protocol, &[1])), rig.now);
        rig.world().cable = Cable::Deaf;
        rig.run(1500.0);
        rig.world().cable = Cable::Sound;
        rig.run(520.0);
        assert!(!rig.is_on(3), "{protocol:?}");
    }
}

#[test]
fn a_reload_that_takes_an_open_valve_or_its_board_away_closes_it() {
    for protocol in BOARDS {
        for next in [config(protocol, &[1]), config(Protocol::None, &[1, 3])] {
            let mut rig = in_mid_pulse(protocol);
            rig.actuator.configure(Arc::new(next), rig.now);
            rig.run(1100.0);
            assert!(!rig.is_on(3) && rig.actuator.is_ready(), "{protocol:?}");
            assert_eq!(rig.actuator.valves().cycles(3), 1);
        }
    }
}
