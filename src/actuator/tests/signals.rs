//! The healthy output and the interlocks.

use super::rig::{ANSWERING, BOARDS, Cable, Rig, config};
use super::*;

const RUN_ENABLE: u16 = 1;
const AIR: u16 = 2;
const BELT: u16 = 4;

fn wired(protocol: Protocol) -> Rig {
    let mut config = config(protocol, &[1, 2]);
    (config.actuator.pulse_ms, config.plc.healthy_output) = (1500.0, Some(3));
    if protocol != Protocol::Lcus {
        let plc = &mut config.plc;
        (plc.run_enable_input, plc.air_pressure_input, plc.belt_running_input) = (Some(1), Some(2), Some(3));
    }
    let mut rig = Rig::new(config);
    rig.actuator.set_healthy(true);
    rig
}

/// With one valve open and a pulse to come, `block` must stop both, the healthy output and firing by hand.
fn assert_blocks(protocol: Protocol, expected: Block, within_ms: f64, block: impl Fn(&mut Rig)) {
    let mut rig = wired(protocol);
    rig.fire(1);
    let to_come = rig.pulse(2, 800.0);
    rig.actuator.fire(to_come, rig.now);
    rig.run(100.0);
    assert!(rig.is_on(1) && rig.is_on(3));
    block(&mut rig);
    rig.run(within_ms);
    assert_eq!(rig.actuator.block(), Some(expected));
    assert!(rig.world().board.pins.is_all_off(), "{protocol:?}");
    assert!(rig.actuator.fire_by_hand(1, rig.now, from_ms(30.0), rig.now).is_err());
    let during = rig.fire(2);
    rig.run(10.0);
    assert!(rig.answer(&to_come).is_err());
    assert_eq!(rig.answer(&during), Err(Miss::Blocked));

    rig.actuator.set_washdown(false);
    rig.world().board.pins.inputs = u16::MAX;
    rig.world().cable = Cable::Sound;
    rig.run(1000.0);
    assert!(rig.blasts(2).is_empty() && !rig.is_on(2));
    let after = rig.fire(2);
    rig.run(100.0);
    assert_eq!(rig.answer(&after), Ok(()));
}

#[test]
fn wash_down_blocks() {
    BOARDS.into_iter().for_each(|it| assert_blocks(it, Block::Washdown, 20.0, |rig| rig.actuator.set_washdown(true)));
}

#[test]
fn run_enable_blocks_when_off_or_unreadable() {
    for protocol in ANSWERING {
        assert_blocks(protocol, Block::NotEnabled, 80.0, |rig| rig.world().board.pins.inputs = AIR | BELT);
        assert_blocks(protocol, Block::Unreadable, 700.0, |rig| rig.world().cable = Cable::Mute);
    }
}

#[test]
fn low_air_blocks_but_a_dip_does_not() {
    for protocol in ANSWERING {
        assert_blocks(protocol, Block::LowAir, 600.0, |rig| rig.world().board.pins.inputs = RUN_ENABLE | BELT);
        let mut rig = wired(protocol);
        rig.world().board.pins.inputs = RUN_ENABLE;
        rig.run(400.0);
        let inputs = Inputs { run_enable: Some(true), air_pressure: Some(false), belt_running: Some(false) };
        assert_eq!((rig.actuator.block(), rig.actuator.inputs()), (None, inputs));
    }
}

#[test]
fn a_run_enable_input_on_a_board_without_inputs_blocks() {
    let mut config = config(Protocol::Lcus, &[1]);
    config.plc.run_enable_input = Some(1);
    assert_eq!(Rig::new(config).actuator.block(), Some(Block::Unreadable));
}

#[test]
fn a_reload_of_other_signals_does_not_interrupt_sorting() {
    for protocol in ANSWERING {
        let mut rig = wired(protocol);
        let pulse = rig.fire(1);
        let mut config = Config::clone(rig.actuator.config());
        (config.plc.heartbeat_ms, config.actuator.max_on_ms) = (500.0, Some(3000.0));
        rig.actuator.configure(Arc::new(config), rig.now);
        rig.run(100.0);
        assert_eq!(rig.answer(&pulse), Ok(()));
    }
}

#[test]
fn the_healthy_output_toggles_only_on_boards_that_would_hold_it() {
    for protocol in BOARDS {
        let mut rig = wired(protocol);
        rig.run(6500.0);
        let (blasts, is_steady) = (rig.blasts(3), protocol == Protocol::Pulse);
        assert_eq!((blasts.len(), rig.is_on(3)), (if is_steady { 0 } else { 3 }, true));
        blasts.iter().for_each(|blast| assert_near(blast.until, blast.from + from_ms(1000.0), 20.0));
        rig.actuator.set_healthy(false);
        rig.run(30.0);
        assert!(!rig.is_on(3));
        rig.run(3000.0);
        assert_eq!(rig.blasts(3).len(), blasts.len() + 1);
    }
}

#[test]
fn a_pulse_by_hand_keeps_to_the_valves_and_their_limits() {
    let mut rig = Rig::new(config(Protocol::Lcus, &[1]));
    for (output, ms, cause) in
        [(0, 30.0, "no valve"), (200, 30.0, "no valve"), (1, 1.0, "from 5ms"), (1, 2001.0, "max_on_ms")]
    {
        let error = rig.actuator.fire_by_hand(output, rig.now, from_ms(ms), rig.now).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    rig.actuator.fire_by_hand(1, rig.now, from_ms(500.0), rig.now).unwrap();
    rig.run(600.0);
    assert_eq!(rig.blasts(1).iter().map(|blast| blast.until - blast.from).collect::<Vec<_>>(), [from_ms(500.0)]);
}
