mod faults;
mod properties;
mod rig;
mod signals;

use rig::{BOARDS, Cable, Rig, assert_near, config};

use super::*;
use crate::config::{CountWords, SpeedSource};

fn last_frames(rig: &Rig, count: usize) -> Vec<Vec<u8>> {
    let frames = &rig.world().frames;
    frames[frames.len() - count..].iter().map(|(_, frame)| frame.clone()).collect()
}

#[test]
fn a_pulse_comes_as_planned_and_close_ones_merge() {
    for protocol in BOARDS {
        let mut rig = Rig::new(config(protocol, &[1, 3]));
        // The second overlaps, the third leaves less than the shortest gap, and the last leaves more.
        let pulses = [0.0, 20.0, 38.0, 45.0].map(|after_ms| {
            rig.run(after_ms);
            rig.fire(3)
        });
        rig.run(200.0);
        let [merged, apart] = rig.blasts(3)[..] else { panic!("{protocol:?}: {:?}", rig.blasts(3)) };
        for (blast, first, last) in [(merged, 0, 2), (apart, 3, 3)] {
            assert_near(blast.from, pulses[first].start_at, 0.3);
            assert_near(blast.until, pulses[last].end_at, 0.3);
        }
        assert_eq!(rig.answers[&3], Ok(Air { output: 3, from: pulses[1].end_at, until: pulses[2].end_at }));
        assert!(rig.answers.values().all(Result::is_ok) && rig.actuator.is_idle());
        assert_eq!((rig.actuator.valves().cycles(3), rig.actuator.valves().cycles(1)), (2, 0));
    }
}

#[test]
fn a_late_pulse_is_not_sent() {
    for protocol in BOARDS {
        let mut rig = Rig::new(config(protocol, &[1]));
        let pulse = rig.fire(1);
        rig.stall(60.0);
        rig.run(200.0);
        assert_eq!((rig.answer(&pulse), rig.blasts(1).len()), (Err(Miss::Late), 0));
    }
}

#[test]
fn by_default_32_rejects_a_second_all_get_air_for_minutes_within_the_limits() {
    for protocol in BOARDS {
        let mut rig = Rig::new(config(protocol, &[1]));
        let pulses: Vec<_> = (0..32 * 120)
            .map(|_| {
                rig.run(31.25);
                rig.fire(1)
            })
            .collect();
        rig.run(200.0);
        assert!(rig.answers.values().all(Result::is_ok), "{protocol:?}");
        let blasts = rig.blasts(1);
        for centre in pulses.iter().map(|pulse| pulse.start_at + pulse.shortest) {
            let blast = blasts[blasts.partition_point(|blast| blast.until + from_ms(0.3) < centre)];
            assert!(blast.from <= centre + from_ms(2.3), "{protocol:?}");
        }
        assert!(blasts.iter().all(|blast| blast.until - blast.from <= Duration::from_secs(2)));
        let late = blasts.iter().filter(|blast| blast.from > rig.now - Duration::from_secs(30));
        let duty = late.map(|blast| (blast.until - blast.from).as_secs_f64()).sum::<f64>() / 30.0;
        assert!((0.75..0.805).contains(&duty), "{protocol:?}: {duty}");
    }
}

#[test]
fn a_flap_gate_gets_its_whole_pulse_by_default() {
    for protocol in BOARDS {
        let mut config = config(protocol, &[1, 2]);
        config.lanes[1].pulse_ms = Some(5000.0);
        assert_eq!(objections(&config), [""; 0]);
        let mut rig = Rig::new(config);
        let first = rig.fire(2);
        rig.run(4000.0);
        let second = rig.fire(2);
        rig.run(5200.0);
        let [blast] = rig.blasts(2)[..] else { panic!("{protocol:?}") };
        assert_near(blast.from, first.start_at, 0.3);
        assert_near(blast.until, second.end_at, 0.3);
    }
}

#[test]
fn the_frames_are_those_of_the_manuals() {
    let mut lcus = Rig::new(config(Protocol::Lcus, &[1]));
    lcus.fire(1);
    lcus.run(60.0);
    assert_eq!(last_frames(&lcus, 2), [[0xA0, 1, 1, 0xA2], [0xA0, 1, 0, 0xA1]]);

    let mut modbus = Rig::new(config(Protocol::Modbus, &[1]));
    modbus.fire(1);
    modbus.run(30.0);
    assert_eq!(last_frames(&modbus, 1), [[1, 5, 0, 0, 0xFF, 0, 0x8C, 0x3A]]);

    let fire = pulse::frame::Fire {
        output: 2,
        by: pulse::frame::By::Clock,
        start: 1_000_000,
        length_us: 30_000,
        slack: 15_000,
    };
    let hex = pulse::frame::Request::Fire(fire).encode(7).map(|byte| format!("{byte:02X}")).join(" ");
    assert!(include_str!("../../../docs/pulse-protocol.md").contains(&hex), "{hex}");
}

#[test]
fn modbus_sets_neighbouring_lanes_in_one_frame_and_leaves_other_coils_alone() {
    let mut rig = Rig::new(config(Protocol::Modbus, &[1, 2, 3, 5]));
    let now = rig.now;
    rig.world().board.pins.on_since[3] = Some(now);
    let pulses = [1, 3].map(|output| rig.fire(output));
    rig.run(30.0);
    assert_eq!(last_frames(&rig, 1)[0][..8], [1, 0x0F, 0, 0, 0, 3, 1, 0b101]);
    rig.run(1000.0);
    assert_eq!([rig.blasts(1)[0].from, rig.blasts(3)[0].from], pulses.map(|pulse| pulse.start_at));
    rig.close().unwrap();
    assert!(rig.is_on(4));
}

#[test]
fn no_poll_repeat_heartbeat_or_overdue_reply_moves_an_edge() {
    let slow = [(Protocol::Lcus, 9600, 0.0), (Protocol::Modbus, 9600, 5.0), (Protocol::Modbus, 115_200, 25.0)];
    for (protocol, baud, reply_delay_ms) in slow {
        let mut config = config(protocol, &[1, 3, 5]);
        (config.actuator.baud, config.actuator.repeat_off_ms, config.actuator.pulse_ms) = (Some(baud), 1.0, 40.0);
        (config.plc.healthy_output, config.plc.heartbeat_ms) = (Some(8), 100.0);
        (config.plc.belt_running_input, config.actuator.modbus_count_register) = (Some(1), Some(0));
        let mut rig = Rig::new(config);
        rig.world().reply_delay = from_ms(reply_delay_ms);
        rig.actuator.set_healthy(true);
        let pulses: Vec<_> = (0..100)
            .map(|step| {
                rig.run(150.0 + f64::from(step) * 0.37);
                rig.fire(3)
            })
            .collect();
        rig.run(200.0);
        let edges: Vec<_> = rig.blasts(3).iter().map(|blast| (blast.from, blast.until)).collect();
        let moved = pulses.iter().position(|pulse| !edges.contains(&(pulse.start_at, pulse.end_at)));
        assert_eq!((moved, edges.len()), (None, pulses.len()), "{protocol:?} at {baud}");
        assert!(rig.blasts(8).len() > 20 && rig.world().frames.len() > 400, "the wire was not busy");
    }
}

#[test]
fn a_lost_off_is_made_good() {
    for (protocol, within_ms) in [(Protocol::Lcus, 520.0), (Protocol::Modbus, 70.0)] {
        let mut rig = Rig::new(config(protocol, &[1, 2]));
        rig.fire(2);
        rig.run(45.0);
        rig.world().cable = Cable::Deaf;
        rig.run(10.0);
        rig.world().cable = Cable::Sound;
        assert!(rig.is_on(2));
        rig.run(within_ms);
        assert!(!rig.is_on(2), "{protocol:?}");
    }
}

#[test]
fn a_pulse_board_keeps_time_with_a_clock_that_is_half_a_percent_out_and_slow_replies() {
    for clock_rate in [0.995, 1.005] {
        let mut config = config(Protocol::Pulse, &[1]);
        config.actuator.pulse_ms = 400.0;
        let mut rig = Rig::unopened(config);
        rig.world().clock_rate = clock_rate;
        rig.world().reply_delay = from_ms(16.0);
        rig.run(3000.0);
        for index in 0..20 {
            let pulse = rig.fire(1);
            rig.run(10.0);
            // Once the board has the pulse, the host's being held up does not matter.
            rig.stall(150.0);
            rig.run(900.0);
            assert_near(rig.blasts(1)[index].from, pulse.start_at, 0.5);
            assert_near(rig.blasts(1)[index].until, pulse.end_at, 0.5);
        }
    }
}

#[test]
fn a_pulse_by_count_waits_for_a_belt_that_stops_and_crosses_the_wrap_either_way() {
    for reverse in [false, true] {
        let mut config = config(Protocol::Pulse, &[1]);
        config.encoder.reverse = reverse;
        let mut rig = Rig::new(config);
        let (start, stop, pause) = (rig.now, from_ms(120.0), Duration::from_secs(5));
        let count = move |run: Duration| {
            let count = (run.as_micros() as u32 / 100).wrapping_sub(1300);
            if reverse { count.wrapping_neg() } else { count }
        };
        rig.world().board.pins.encoder =
            Box::new(move |at| count((at - start).min(stop) + (at - (start + stop + pause))));
        rig.run(100.0);
        let pulse = rig.pulse(1, 0.0);
        rig.actuator.fire(Pulse { start_count: Some(count(pulse.start_at - start)), ..pulse }, rig.now);
        rig.run(4000.0);
        assert!(rig.answers.is_empty() && !rig.is_on(1) && !rig.actuator.is_idle());
        rig.run(1200.0);
        assert_near(rig.blasts(1)[0].from, pulse.start_at + pause, 0.3);
        assert_near(rig.answers[&1].unwrap().from, pulse.start_at + pause, 11.0);

        let pulses = [0.0, 35.0].map(|after_ms| {
            rig.run(after_ms);
            let pulse = rig.pulse(1, 0.0);
            rig.actuator.fire(Pulse { start_count: Some(count(pulse.start_at - pause - start)), ..pulse }, rig.now);
            pulse
        });
        rig.run(200.0);
        assert_near(rig.blasts(1)[1].from, pulses[0].start_at, 0.3);
        assert_near(rig.blasts(1)[1].until, pulses[1].end_at, 0.4);
    }
}

#[test]
fn a_count_is_read_from_modbus_registers_in_any_layout() {
    let layouts = [
        (CountWords::HighLow, 0x1234_5678, 32),
        (CountWords::LowHigh, 0x5678_1234, 32),
        (CountWords::Single, 0x1234, 16),
    ];
    for (words, count, bits) in layouts {
        let mut config = config(Protocol::Modbus, &[1]);
        (config.actuator.modbus_count_register, config.actuator.modbus_count_words) = (Some(0), words);
        let mut rig = Rig::new(config);
        rig.world().board.pins.encoder = Box::new(|_| 0x1234_5678);
        rig.run(50.0);
        assert_eq!(rig.actuator.encoder().map(|reading| (reading.count, reading.bits)), Some((count, bits)));
    }
}

#[test]
fn a_dry_run_that_reads_the_board_fires_nothing() {
    let mut config = config(Protocol::Pulse, &[1]);
    (config.belt.speed, config.plc.healthy_output) = (SpeedSource::Encoder, Some(2));
    config.make_dry_run();
    let mut rig = Rig::new(config);
    rig.actuator.set_healthy(true);
    let pulse = rig.fire(1);
    assert!(rig.actuator.fire_by_hand(1, rig.now, from_ms(30.0), rig.now).is_err());
    rig.run(200.0);
    assert_eq!((rig.answer(&pulse), rig.actuator.valves().cycles(1)), (Ok(()), 0));
    assert!(rig.actuator.encoder().is_some() && rig.blasts(1).is_empty() && !rig.is_on(2));
}

#[test]
fn what_a_board_cannot_do_is_named() {
    let cases = [
        ("protocol=lcus pulse_ms=3", "shorter than the 4.2ms that one command takes at 9600 baud"),
        ("protocol=modbus pulse_ms=20", "shorter than the 29.0ms"),
        ("protocol=lcus max_on_ms=31", "raise it to 35"),
        ("protocol=pulse baud=2400", "too slow"),
        ("protocol=lcus plc.run_enable_input=1", "has no inputs"),
        ("protocol=lcus belt.speed=encoder", "an LCUS board has none"),
        ("protocol=modbus belt.speed=encoder", "set actuator.modbus_count_register"),
        ("protocol=lcus", ""),
        ("protocol=modbus", ""),
        ("protocol=pulse pulse_ms=1 belt.speed=encoder", ""),
    ];
    for (settings, expected) in cases {
        let settings = settings.split(' ').chain(["port=p", "encoder.mm_per_count=1"]);
        let settings: Vec<_> =
            settings.map(|it| if it.contains('.') { it.into() } else { format!("actuator.{it}") }).collect();
        let found = objections(&Config::load(None, &settings).unwrap()).join("\n");
        assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{settings:?}: {found}");
    }
}

#[test]
fn limits_that_contradict_a_pulse_and_a_shared_output_are_refused() {
    for setting in ["actuator.max_on_ms=29", "actuator.min_pulse_ms=31", "plc.healthy_output=1"] {
        let error = Config::load(None, &[setting.into()]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("--set {setting}: ")) && error.contains("output 1"), "{error}");
    }
}
